"""Offers to run a trace's script again under the debugger, and does so only on a typed yes."""

import shlex
from collections.abc import Iterator
from functools import partial

from pijit.trace.checkpoints import Visit
from pijit_inspector.live.rerunning import debug_command
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.ui.view import ViewHost
from pijit_inspector.ui.widgets.picker import PickerItem
from pijit_inspector.ui.widgets.text import plain


def offer(host: ViewHost, visit: Visit) -> None:
    """Show the whole command, and ask."""
    try:
        words = debug_command(host.navigator.trace, visit)
    except QueryError as error:
        host.show_message(f"It cannot be run again: {error}.")
        return
    width, height = host.picker_room
    rows = list(plain((shlex.join(["pijit-inspect", *words]), "bold")).wrap(width))
    if len(rows) > height:
        host.show_message("It cannot be run again: its command is too long to show on this screen.")
        return

    def items(typed: str) -> Iterator[PickerItem]:
        is_agreed = typed.strip().lower() in ("y", "yes")
        refuse = partial(host.show_message, "Nothing was run.")
        act = partial(host.quit_for, words) if is_agreed else refuse
        return (PickerItem(row, act) for row in rows)

    host.open_picker("Run this command?", "type y and press enter to run it", items, "")
