"""Decides whether a container gets a table, and makes it.

A container that is only read gets a *snapshot*, and keeps its items. One that the graph writes has
its numbers *moved* into the table, which then answers for all of them.
"""

import itertools
import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from pijit.capture.control_flow import columns, merging
from pijit.capture.control_flow.phi_types import is_sentinel
from pijit.capture.control_flow.speculation import control_point
from pijit.capture.guards.aliasing import tensors_in
from pijit.capture.guards.heap import SideEffect
from pijit.capture.model import forms
from pijit.capture.model import values as v
from pijit.capture.model.plans import Retrace
from pijit.capture.tracer import Tracer
from pijit.emitter import library
from pijit.emitter.building.tensor import Region, Tensor
from pijit.ir.symbolic import Dim
from pijit.ir.types import BOOL

UNLIKE = "its items are not alike"

Container = v.TupleValue | v.ListValue | v.DictValue


def site_key(t: Tracer, purpose: str = "table") -> Hashable:
    """Name the current instruction, as reached through these calls, on any attempt."""
    frame = t.frames[-1]
    return control_point(t, frame, frame.next, False, purpose).key


def is_untouched(container: v.Object) -> bool:
    """Return whether a container is from outside, and still holds what it held at the call."""
    return container.source is not None and not container.version


def is_moved(container: Container) -> bool:
    """Return whether only a table knows the container's items. Rows that had values keep them."""
    return container.table is not None and (
        container.source is not None or first_item(container).cls is not list
    )


def plan_key(t: Tracer, container: v.Object) -> Hashable:
    return id(container.real) if is_untouched(container) else site_key(t)


def prepare(t: Tracer, container: Container) -> None:
    """Move an outside container's numbers now, if an earlier attempt found that they are written.

    No guard is then ever put on one of them.
    """
    plan = t.plans.tables.get(id(container.real)) if is_untouched(container) else None
    if plan and plan.is_written and not plan.refusal:
        _read_outside(t, container)


def table_of(t: Tracer, container: Container) -> v.Table | None:
    """Return a table from which the container's items can be read, or None if it gets none."""
    prepare(t, container)
    if isinstance(container.table, v.Pick):
        return _picked_row(t, container.table)
    if container.table is not None:
        return container.table
    state, snapshot = t.tables.snapshots.get(container, (None, None))
    is_visible = snapshot and snapshot.packings[0].region in t.emitter.region.enclosing()
    if is_visible and state == _state(container):
        return snapshot
    if t.plans.table(plan_key(t, container)).refusal:
        return None
    if is_untouched(container):
        snapshot = _read_outside(t, container)
    else:
        snapshot = _take_snapshot(t, container)
    if snapshot is not None and container.table is None:
        t.tables.snapshots[container] = _state(container), snapshot
    return snapshot


def writable_table(t: Tracer, container: Container) -> v.Table | None:
    """Return the table that holds a container's numbers, after moving them if need be."""
    prepare(t, container)
    if isinstance(pick := container.table, v.Pick):
        assert isinstance(pick.root, Container)
        return writable_table(t, pick.root) and _picked_row(t, pick)
    if pick is not None:
        return pick
    if container.source is not None:
        plan = t.plans.table(id(container.real))
        if not plan.refusal and not plan.is_written:
            plan.is_written = True
            raise Retrace
        if not container.version:
            return None
    return _move(t, container)


def note_use(t: Tracer, table: v.Table, count: Dim = 1) -> None:
    """Note that the current instruction needs a table, for this many items each time it runs."""
    for packing in table.packings:
        around = t.emitter.region.enclosing()
        within = itertools.takewhile(partial(operator.is_not, packing.region), around)
        packing.reads.append((count, [region for region in within if region.is_loop]))


# Containers from outside


def _read_outside(t: Tracer, container: Container) -> v.Table | None:
    key, real = id(container.real), container.real
    plan = t.plans.table(key)
    if plan.is_written and columns.compares_identities(t):
        plan.refusal = "the function may test its numbers with `is`"
        return None
    was_read, plan.is_read = plan.is_read, True
    form = forms.of_items(list(real.values()) if container.cls is dict else real)
    if form and not was_read and container in t.tables.peeked:
        raise Retrace  # Without the guards on single numbers.
    if form and plan.is_written:
        form = forms.widened(form, plan.types) if forms.is_writable(form) else None
    if form is None or (table := t.tables.read(container, form, key)) is None:
        plan.refusal = UNLIKE
        return None
    if t.open_regions and t.open_regions[0].point.is_loop:
        t.tables.first_loops[container] = t.open_regions[0].point
    if plan.is_written:
        _attach(t, container, table)
    elif forms.holds_arrays(form):
        _mark_copies(t, table.columns, container)
    return table


def _attach(t: Tracer, container: Container, table: v.Table) -> None:
    """Make a table answer for a container's numbers from now on."""
    container.table = table
    container.version += 1
    t.heap.note_change(container)
    t.tables.moved.append(container)
    if container.source is not None:
        site, step = t.locate()
        operands = container, v.Const(table.form), v.Const(table.first_key), *table.referents()
        t.heap.effects.append(SideEffect(forms.write_back, operands, container, step, site))


def _mark_copies(t: Tracer, copies: Sequence[Tensor], container: Container) -> None:
    label = container.source.label if container.source else f"a {container.cls.__name__}"
    for column in copies:
        t.aliases.names[column.storage] = f"an item of {label}"


# Containers whose items the tracer knows


def dense_items(t: Tracer, container: Container) -> tuple[list[v.Value], range]:
    """Return a container's items and keys. A dict's first value stands in for a missing one."""
    if not isinstance(container, v.DictValue):
        items = t.heap.items(container)
        return items, range(len(items))
    entries = t.heap.entries(container)
    if (keys := forms.key_range(entries)) is None:
        return [], range(0)
    first = next(iter(entries.values()))
    return [entries.get(key, first) for key in keys], keys


def _held(container: Container) -> Iterable[v.Value]:
    return container.items.values() if isinstance(container, v.DictValue) else container.contained()


def first_item(container: Container) -> v.Value:
    """Return the first item that the tracer knows a container to hold, or else None."""
    return v.peek(next(iter(_held(container)), v.NONE))


def _rows_within(container: Container, levels: int = forms.MAX_DEPTH) -> Iterator[v.ListValue]:
    """Yield the lists that the tracer knows a container to hold, at any depth."""
    if levels and first_item(container).cls in (list, tuple):
        for row in map(v.peek, _held(container)):
            if isinstance(row, v.ListValue):
                yield row
            if isinstance(row, v.ListValue | v.TupleValue):
                yield from _rows_within(row, levels - 1)


def has_packed_rows(container: Container) -> bool:
    return any(row.table for row in _rows_within(container))


def _state(container: Container) -> Hashable:
    """Return what changes whenever a snapshot of the container would."""
    if is_untouched(container):
        return None
    rows = [(row, row.version) for row in _rows_within(container)]
    return container.version, *container.contained(), *rows


def _outermost_region(t: Tracer, items: Sequence[v.Value], limit: Region | None = None) -> Region:
    """Return the outermost open region, up to ``limit``, in which all these values are known."""
    computed: list[v.Value] = list(tensors_in(dict.fromkeys(items)))
    region = t.emitter.region
    while region.parent and region is not limit:
        if not all(merging.outlives(value, region) for value in computed):
            break
        region = region.parent
    return region


def _present(t: Tracer, container: Container, keys: range) -> Tensor | None:
    if not isinstance(container, v.DictValue):
        return None
    flags = [v.boolean(key in container.items) for key in keys]
    return columns.stack(t, forms.FLAGS, flags)[0]


def _take_snapshot(t: Tracer, container: Container) -> v.Table | None:
    items, keys = dense_items(t, container)
    if (form := columns.form_of(t, items)) is None:
        return None
    if has_packed_rows(container):
        return _move(t, container)
    key, region = site_key(t), _outermost_region(t, items)
    computed = tensors_in(dict.fromkeys(items))
    arrays = [x.tensor for x in computed if isinstance(x, v.ArrayValue) and x.cls is np.ndarray]
    originals = {twin for x in arrays for twin in t.aliases.with_twins(x.storage)}
    for each in t.emitter.region.enclosing():
        if each is region:
            break
        if not originals.isdisjoint(each.other_versions):
            return None
    if any(storage in t.aliases.exchanged_at for storage in originals):
        return None
    with t.emitter.outside(region):
        made, present = columns.stack(t, form, items), _present(t, container, keys)
    if arrays:
        packing = t.tables.note_packing(key, form, made, region)
        t.tables.copies |= dict.fromkeys(originals, key)
        _mark_copies(t, made, container)
        point = control_point(t, t.frames[-1], t.frames[-1].next, False, "table")
        for column, original in itertools.product(made, originals):
            t.aliases.link(column.storage, original, point)
    else:
        packing = new_packing(t, key, region)
    return v.Table(form, made, (packing,), None, present, keys.start)


def new_packing(t: Tracer, key: Hashable, region: Region) -> v.Packing:
    t.tables.packings.append(v.Packing(key, region))
    return t.tables.packings[-1]


def planned_form(t: Tracer, key: Hashable, form: forms.Form | None) -> forms.Form | None:
    """Return a writable form that also holds the numbers which earlier attempts stored."""
    plan = t.plans.table(key)
    if form is None or plan.refusal or not forms.is_writable(form):
        return None
    return forms.widened(form, plan.types)


def _move(t: Tracer, container: Container) -> v.Table | None:
    """Move the numbers of a container, and of its rows, into a table ahead of the open regions."""
    key = site_key(t)
    if t.plans.table(key).refusal:
        return None
    items, keys = dense_items(t, container)
    if (form := planned_form(t, key, columns.form_of(t, items))) is None:
        return None
    rows = list(_rows_within(container))
    if rows and (container.cls is dict or not _can_move(rows)):
        return None
    oldest = -1 if container.source else min(each.serial for each in (container, *rows))
    scope = next((each for each in t.open_regions if each.serial > oldest), None)
    region = scope.region if scope else t.emitter.region
    if scope and any(
        isinstance(x.table, v.Table) and x.table.last_write > scope.serial for x in rows
    ):
        return None
    if _outermost_region(t, items, region) is not region:
        return None
    leaves = [x for row in rows for x in dict.fromkeys(row.items)] if rows else items
    keeps_objects = (
        container.source is not None
        or container.cls is dict
        or (any(is_sentinel(t, v.peek(x)) for x in dict.fromkeys(leaves)))
    )
    with t.emitter.outside(region):
        made, present = columns.stack(t, form, items), _present(t, container, keys)
        written = new_mask(t, made[0].shape) if keeps_objects else None
        for at, row in enumerate(rows):
            if written and isinstance(row.table, v.Table):
                earlier = row.table.written or t.emitter.constant(True)
                library.set_item(t.emitter, written, at, earlier)
    absorbed = (x for row in rows if isinstance(row.table, v.Table) for x in row.table.packings)
    packings = new_packing(t, key, region), *{x.key: x for x in absorbed}.values()
    table = v.Table(form, made, packings, written, present, keys.start)
    _attach_rows(t, container, table)
    return table


def new_mask(t: Tracer, shape: tuple[Dim, ...]) -> Tensor:
    return t.emitter.fill(shape, t.emitter.constant(False, BOOL))


def _can_move(rows: Sequence[v.ListValue]) -> bool:
    """Return whether each row is the frame's own, and would be a part of the table just once."""
    if len(set(rows)) < len(rows) or any(row.source for row in rows):
        return False
    tables = [row.table for row in rows if row.table]
    if tables and any(next(iter(row.items), v.NONE).cls is list for row in rows):
        return False
    return all(isinstance(table, v.Table) and not table.is_part for table in tables)


def _attach_rows(t: Tracer, container: Container, table: v.Table) -> None:
    """Attach a table to a container, and its rows to the lists that the container holds."""
    if not isinstance(table.form, forms.Rows):
        _attach(t, container, table)
        return
    container.table = table
    t.tables.moved.append(container)
    for at, row in enumerate(map(v.peek, container.items)):
        assert isinstance(row, v.ListValue)
        _attach_rows(t, row, _row(t, table, at))


# Rows


def _row(t: Tracer, table: v.Table, position: Dim) -> v.Table:
    assert isinstance(table.form, forms.Rows)
    views = [library.get_item(t.emitter, column, position) for column in table.columns]
    written = table.written and library.get_item(t.emitter, table.written, position)
    return v.Table(table.form.form, views, table.packings, written, is_part=True)


def versions_above(root: Container, levels: int) -> tuple[Any, ...]:
    """Return what changes if a path of this many indices from ``root`` leads to another object."""
    if is_untouched(root) or is_moved(root):
        return ()
    return root.version, *(row.version for row in _rows_within(root, levels - 1))


def _picked_row(t: Tracer, pick: v.Pick) -> v.Table:
    """Return the part of its root's table that a row stands for now."""
    root = pick.root
    assert isinstance(root, Container)
    is_same = pick.versions == versions_above(root, len(pick.path))
    if not is_same or (table := table_of(t, root)) is None:
        raise t.tables.refuse("it changes while one of its rows is in use", *pick.keys)
    for position in pick.path:
        table = _row(t, table, position)
    return table
