"""Tells the program's own code from that of a library."""

import os
import sys
from types import CodeType
from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PIJIT = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INSPECTOR = f"{os.sep}pijit_inspector{os.sep}"


def package_of(globals: dict[str, Any]) -> str:
    """Return the name of the top-level package that these globals belong to."""
    name = globals.get("__name__")
    return name.partition(".")[0] if isinstance(name, str) else ""


def is_library(globals: dict[str, Any]) -> bool:
    """Return whether a module is pijit, NumPy or part of the standard library, not a namesake."""
    package = package_of(globals)
    if package in ("pijit", "numpy"):
        return ".tests." not in globals["__name__"]
    file = globals.get("__file__") or _STANDARD_LIBRARY
    return package in sys.stdlib_module_names and str(file).startswith(_STANDARD_LIBRARY)


def _is_installed_file(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def is_installed(globals: dict[str, Any]) -> bool:
    """Return whether a module was installed, as by pip. An editable install was not."""
    file = globals.get("__file__")
    return type(file) is str and _is_installed_file(file)


def is_users_file(file: str) -> bool:
    """Return whether a source file is neither installed, nor Python's, nor pijit's."""
    is_known = file.startswith((_STANDARD_LIBRARY, _PIJIT, "<frozen ")) or _INSPECTOR in file
    return not is_known and not _is_installed_file(file)


def runs_statements(code: CodeType) -> bool:
    """Return whether code is a function, a class or a module, and no lambda or comprehension."""
    return code.co_name == "<module>" or not code.co_name.startswith("<")
