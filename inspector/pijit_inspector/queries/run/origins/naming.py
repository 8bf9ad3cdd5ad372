"""Writes values by the names that the user's source gives them."""

import ast
import re
from typing import Any

import numpy as np

from pijit_inspector.queries.arrays.text import index_text
from pijit_inspector.queries.run.origins.memory import address_of, index_in, root_of
from pijit_inspector.queries.run.origins.records import Element, Index, Seen
from pijit_inspector.queries.store.wording import clipped, printable

_LONGEST = 400


def text_of(node: Any) -> str:
    return "" if node is None else printable(clipped(ast.unparse(node), _LONGEST))


def indexed(text: str, index: Index) -> str:
    """Write an element of an expression, in brackets if it needs them."""
    if not index:
        return text
    outline = text
    while (shorter := re.sub(r"\([^][()]*\)|\[[^][()]*\]", "_", outline)) != outline:
        outline = shorter
    return (text if re.fullmatch(r"[\w.]+", outline) else f"({text})") + index_text(index)


def is_name(node: Any) -> bool:
    """Tell whether an expression only names a variable, or an attribute or an item of one."""
    is_part = isinstance(node, ast.Attribute | ast.Subscript)
    return is_name(node.value) if is_part else isinstance(node, ast.Name)


def name_of(seen: Seen) -> str:
    """Return the name by which a value was read, with the values of its keys, or else ""."""
    if not is_name(seen.node):
        return ""
    if isinstance(seen.node, ast.Name) or not seen.operands:
        return text_of(seen.node)
    owner = name_of(seen.operands[0])
    if isinstance(seen.node, ast.Attribute):
        return f"{owner}.{seen.node.attr}"
    key = seen.operands[1].value
    key = int(key) if isinstance(key, np.integer) else key
    return f"{owner}[{key!r}]" if type(key) in (int, str) else text_of(seen.node)


def in_whole_array(element: Element) -> Element:
    """Return an element of a view that was just taken, such as ``u[1:]``, as one of ``u``."""
    seen, index, clock = element
    while isinstance(seen.value, np.ndarray) and seen.function is not None and seen.operands:
        whole = seen.operands[0].value
        is_view = isinstance(whole, np.ndarray) and root_of(whole) is root_of(seen.value)
        is_written = any(each.value is seen.value for each in seen.operands)
        if not is_view or is_written or whole.dtype != seen.value.dtype:
            break
        if (found := index_in(whole, address_of(seen.value, index))) is None:
            break
        seen, index = seen.operands[0], found
    return Element(seen, index, clock)
