"""The Run tab: a debugger over the run's real values, forwards and backwards.

Start at ``state``, which has the place in the run, and ``view``, which lays out the panes.
"""

from pijit_inspector.ui.tabs.run.view import RunView

__all__ = ["RunView"]
