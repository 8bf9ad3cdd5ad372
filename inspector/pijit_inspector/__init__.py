"""pijit-inspect: a time-travel debugger for pijit traces.

Its public surface is the command, ``open_trace`` and the ``pijit_check`` fixture. Every module here
is private.
"""

TYPE_CHECKING = False  # Importing typing would slow every command's start.
if TYPE_CHECKING:
    from pijit_inspector.api import open_trace

__all__ = ["open_trace"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pijit_inspector.api import open_trace

    return open_trace
