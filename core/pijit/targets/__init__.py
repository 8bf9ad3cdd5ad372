"""Device descriptions. A target is data: the NPUs and the CPU share one pipeline.

This package is private.
"""

from pijit.targets.target import DEFAULT_DEVICE, Target, load_target, with_tiles

__all__ = ["DEFAULT_DEVICE", "Target", "load_target", "with_tiles"]
