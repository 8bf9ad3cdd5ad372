"""What stands for a value that a replay does not have, and how a replay ends early."""

from typing import Any, NoReturn

OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor".split()  # noqa: SIM905
PROTOCOLS = frozenset(
    f"__{name}__"
    for name in (
        *(prefix + each for each in OPERATORS for prefix in ("", "r", "i")),
        *("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne", "call", "round"),
        *("len", "iter", "next", "reversed", "contains", "getitem", "setitem", "delitem"),
        *("bool", "int", "float", "complex", "index", "str", "repr", "format", "array"),
    )
)
"""The special methods by which Python and NumPy use an object."""


class Control(BaseException):
    """Steers the replay itself, so no handler of the program's sees it."""


class Lost(Control):
    """The replay cannot go on. The message says why."""


class Outside(Control):
    """Something was done with a placeholder. The trace's events may have the result."""

    def __init__(self, placeholder: "Placeholder") -> None:
        self.placeholder = placeholder


class Placeholder:
    """A value that the replay does not have. Any use of it raises ``Outside``."""

    __slots__ = ("is_object", "is_true", "why")

    def __init__(self, why: str, is_object: bool = False, is_true: bool = False) -> None:
        self.why = why
        self.is_object = is_object
        """Whether it is a library's object, which ``why`` names, and not some unknown value."""
        self.is_true = is_true
        """Whether it is known to be true."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Outside(self)

    def __deepcopy__(self, memo: Any) -> "Placeholder":
        return self

    __hash__ = object.__hash__


def _truth(self: Placeholder) -> bool:
    return self.is_true or self._refuse()


for _name in (*PROTOCOLS, "__array_ufunc__", "__array_function__"):
    setattr(Placeholder, _name, _truth if _name == "__bool__" else Placeholder._refuse)


def library_object(what: str) -> Placeholder:
    """Return what stands for a module, a class or a function that a replay may not use."""
    return Placeholder(what, is_object=True, is_true=True)


def unknown_after(cause: Placeholder) -> Placeholder:
    """Return what stands for a result that depends on a placeholder."""
    if cause.is_object:
        return Placeholder(f"it came from {cause.why}, and was not recorded")
    return cause
