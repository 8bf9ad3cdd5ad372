"""The IR tab. Start at ``view``, which joins the rest.

``stage_list``, ``lines``, ``drawing`` and ``history`` are its panes, and ``node_notes`` fills the
details. ``moves`` has the keys that stay within a stage, and ``travel`` those that leave it.
"""

from pijit_inspector.ui.tabs.ir.view import IRView

__all__ = ["IRView"]
