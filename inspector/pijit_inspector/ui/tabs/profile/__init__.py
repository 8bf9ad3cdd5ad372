"""The Profile tab. Start at ``view``; ``lists`` has its rows, and ``source`` its source pane."""

from pijit_inspector.ui.tabs.profile.view import ProfileView

__all__ = ["ProfileView"]
