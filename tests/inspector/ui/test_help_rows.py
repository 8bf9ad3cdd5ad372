"""The help's rows for a command and its opposite."""

import pytest

from pijit_inspector.ui.shell import help
from pijit_inspector.ui.widgets.commands import Command


@pytest.mark.parametrize(
    ("first", "second", "row"),
    [
        ("Zoom in", "Zoom out", "Zoom in or out"),
        ("Follow the cause", "Return", "Follow the cause, or return"),
    ],
)
def test_two_directions_share_a_row_whatever_their_titles(first, second, row):
    command = Command("o", first, print, opposite=Command("O", second, print))
    lines = help.page({"Keys": [command]})(100, 40)
    assert any(line.text.endswith(row) for line in lines)
