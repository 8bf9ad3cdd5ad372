"""The last resort for damage that no check has foreseen."""

import contextlib
import os
from collections.abc import Iterator

from pijit.errors import TraceError

_FROM_BAD_DATA = (
    *(LookupError, ArithmeticError, ValueError, TypeError, AttributeError),
    *(AssertionError, RecursionError, MemoryError, StopIteration),
)


def as_damage(name: str, error: BaseException) -> TraceError | None:
    """None if the error is to go on as it is. It may be pijit's own fault, so tests see it."""
    if isinstance(error, TraceError):
        return error
    is_strict = os.environ.get("PIJIT_STRICT", "").lower() not in ("", "0", "false", "no")
    if is_strict or not isinstance(error, _FROM_BAD_DATA):
        return None
    cause = f"{type(error).__name__}: {str(error)[:200]}"
    advice = "If it is sound, this is a bug in pijit, and PIJIT_STRICT=1 shows where."
    return TraceError(f"{name}: the trace seems to be damaged ({cause}). {advice}")


@contextlib.contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except _FROM_BAD_DATA as error:
        if damage := as_damage(name, error):
            raise damage from None
        raise
