"""A handler for each instruction and each builtin. Importing this package fills the registry.

An instruction's handler works on the frame's stack. A builtin's takes abstract arguments. This
package may import ``protocols`` and what that imports. Start at ``variables`` for instructions, and
at ``mappings`` for builtins.
"""

from pijit.capture.handlers import (  # noqa: F401
    builtins,
    construction,
    control,
    counted,
    draws,
    exceptions,
    expressions,
    generators,
    iterator_polyfills,
    loops,
    mappings,
    math_functions,
    memoized,
    patterns,
    sequences,
    sets,
    small_objects,
    trap_checks,
    variables,
)
