"""Layout, text and expressions, which need no trace."""

import random

import pytest

from pijit.ir import symbolic
from pijit_inspector.queries.backend.drawings import DrawnEdge
from pijit_inspector.queries.backend.programs import Numbers
from pijit_inspector.queries.store.expressions import value_of
from pijit_inspector.ui.charts.layout import lay_out
from pijit_inspector.ui.charts.pictures import HeatMap
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.text import plain

WAYS = {"u": (0, -1), "d": (0, 1), "l": (-1, 0), "r": (1, 0)}
SIDES = dict(
    zip(
        "│─╯╮┤╰╭├┴┬┼▼",
        ["ud", "lr", "ul", "dl", "udl", "ur", "dr", "udr", "ulr", "dlr", "udlr", "ud"],
        strict=True,
    )
)


def read_edges(layout, sizes):
    """Follow the lines as an eye would: straight on at a crossing, and every way at a junction."""
    boxes = {
        (x + across, y + down): box
        for box, ((x, y), (width, height)) in enumerate(zip(layout.corners, sizes, strict=True))
        for across in range(width)
        for down in range(height)
    }
    assert len(boxes) == sum(width * height for width, height in sizes)
    assert boxes.keys().isdisjoint(layout.strokes)
    edges = set()
    for (x, y), source in boxes.items():
        below = layout.strokes.get((x, y + 1))
        pending, seen = [((x, y + 1), "d")] * bool(below and "u" in SIDES[below.glyph]), set()
        while pending:
            place, way = pending.pop()
            if place in boxes:
                edges.add((source, boxes[place]))
            elif (place, way) not in seen:
                seen.add((place, way))
                sides, back = (
                    SIDES[layout.strokes[place].glyph],
                    {"d": "u", "l": "r", "r": "l"}[way],
                )
                onward = (
                    [side for side in sides if side not in (back, "u")] if back in sides else [way]
                )
                pending += [((place[0] + WAYS[n][0], place[1] + WAYS[n][1]), n) for n in onward]
    return edges


@pytest.mark.parametrize("seed", range(4))
def test_a_drawing_shows_every_edge_and_no_other(seed):
    rng = random.Random(seed)
    for _ in range(25):
        sizes = [(rng.randint(7, 30), rng.choice([1, 1, 3, 6])) for _ in range(rng.randint(1, 22))]
        pairs = {
            (rng.randrange(n), n) for n in range(1, len(sizes)) for _ in range(rng.randint(0, 3))
        }
        assert (
            read_edges(lay_out(sizes, [DrawnEdge(*each) for each in sorted(pairs)]), sizes) == pairs
        )


def test_expressions_mean_what_they_do_in_the_compiler():
    rng, values = random.Random(0), {"s0": 37, "i1": -4}

    def expression(depth):
        if not depth:
            return rng.choice([rng.randint(1, 9), *map(symbolic.symbol, values)])
        left, right, kind = (
            expression(depth - 1),
            expression(depth - 1),
            rng.choice([*"+-*", *symbolic.FUNCTIONS]),
        )
        if kind in ("div", "mod"):
            right = rng.randint(1, 9)
        plain_forms = {"+": left + right, "-": left - right, "*": left * right}
        return plain_forms[kind] if kind in plain_forms else symbolic.call(kind, left, right)

    for each in (expression(3) for _ in range(200)):
        assert value_of(str(each), values) == symbolic.resolve(each, values), each


@pytest.mark.parametrize(
    "text", ["t9", "9**9**9", "__import__('os')", "(" * 500, "a.b", "1 if 1 else 2"]
)
def test_anything_else_has_no_value(text):
    assert value_of(text, {}) is None


def test_wide_characters_keep_a_line_to_its_width():
    line = plain(("名前 = ", "bold"), "値を計算する function")
    assert [line.fit(width).width for width in range(30)] == list(range(30))
    assert [line.crop(start, 5).width for start in range(12)] == [5] * 12
    assert all(each.width <= 6 for each in line.wrap(6))
    assert "".join(each.text for each in line.wrap(6)).replace(" ", "") == line.text.replace(
        " ", ""
    )


def test_a_heat_map_never_averages_a_nan_away():
    rows = [[float(x + y) for x in range(200)] for y in range(200)]
    rows[150][20], rows[0][0], rows[1][1] = float("nan"), -1e308, 1e308
    *cells, scale = HeatMap(Numbers("f64", (200, 200), rows, (), 1), True)(20, 8)
    assert [(y, row.text.index("!")) for y, row in enumerate(cells) if "!" in row.text] == [(3, 2)]
    assert "1 not finite" in scale.text


def test_source_is_lexed_by_the_line_but_strings_still_span_lines():
    source = 'a = "#" + """if\nfor""" + \'\'\'x\nwhile\'\'\'  # """\nif a: pass\n"""open\ndef\n'
    lines = highlight.source_file(source)
    assert [line.text for line in lines] == source.splitlines()
    assert [next(style for text, style in line if text) for line in lines[1:]] == (
        ["green", "green", "magenta", "green", "green"]
    )
