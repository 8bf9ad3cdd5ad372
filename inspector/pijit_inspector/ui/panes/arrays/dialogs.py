"""What the array browser asks: an index, the axes to show, and a file name."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count, permutations

from pijit_inspector.exports.arrays import SUFFIXES, save_arrays
from pijit_inspector.exports.destination import WriteError
from pijit_inspector.queries.arrays.viewport import Viewport, parse_index
from pijit_inspector.queries.store.wording import abridged
from pijit_inspector.ui.view import ViewHost
from pijit_inspector.ui.widgets.picker import PickerItem, filtering
from pijit_inspector.ui.widgets.text import plain
from pijit_inspector.ui.widgets.theme import WARNING

Values = Mapping[str, object]


def ask_index(host: ViewHost, name: str, place: Viewport, changed: Callable[[], None]) -> None:
    def select(parts: list[int | range]) -> None:
        place.select(parts)
        changed()

    def offer(typed: str) -> Iterator[PickerItem]:
        try:
            parts = parse_index(typed, place.shape)
        except ValueError as error:
            yield PickerItem(plain((str(error), WARNING)), partial(host.show_message, str(error)))
            return
        texts = (f"{x.start}:{x.stop}" if isinstance(x, range) else str(x) for x in parts)
        yield PickerItem(plain(f"Show {name}[{', '.join(texts)}]"), partial(select, parts))

    host.open_picker(f"Index of {name}", "integers and slices, such as 3, :, 100:112", offer, "")


def ask_axes(host: ViewHost, name: str, place: Viewport, changed: Callable[[], None]) -> None:
    def choose(axes: tuple[int, ...]) -> None:
        place.axes = axes
        changed()

    shape = place.shape
    pairs = sorted(permutations(range(len(shape)), 2), key=lambda pair: list(pair) == [*place.axes])
    items = [
        PickerItem(
            plain(f"axis {down} down, axis {across} across"),
            partial(choose, (down, across)),
            f"{shape[down]:,} × {shape[across]:,}",
        )
        for down, across in pairs
    ]
    host.open_picker(
        f"Axes of {name}", "the numbers of the axes", filtering(items), "No pair fits."
    )


def _unused(host: ViewHost, stem: str, suffix: str) -> str:
    names = (f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
    return next(name for name in names if not host.outbox.exists(name))


def _save(host: ViewHost, path: str, values: Callable[[], Values]) -> str:
    """Save the values, and say what happened."""
    saved = values()
    try:
        said = host.outbox.save(path, abridged(saved, 5), partial(save_arrays, values=saved))
    except WriteError as error:
        return f"{error}."
    return f"{said} It holds data from the run."


def ask_file(
    host: ViewHost, name: str, array: object, companions: Callable[[], Values] | None
) -> None:
    """Ask where to save the whole array. An ``.npz`` file also gets its ``companions``."""

    def values(path: str) -> Values:
        others = companions() if companions and path.endswith(".npz") else {}
        return {name: array, **{key: value for key, value in others.items() if key != name}}

    def offer(typed: str) -> Iterator[PickerItem]:
        stem = typed.strip() or re.sub(r"\W+", "_", name).strip("_")[:60] or "array"
        for path in (
            [stem] if stem.endswith(SUFFIXES) else [_unused(host, stem, x) for x in SUFFIXES]
        ):
            work = partial(_save, host, path, partial(values, path))
            what = "with the other values" if companions and path.endswith(".npz") else ""
            run = partial(host.runner.start, work, host.show_message)
            yield PickerItem(host.outbox.offer(path), run, what)

    host.open_picker(f"Save all of {name}", "a new file's name, .npy or .npz", offer, "")
