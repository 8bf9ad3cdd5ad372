"""Runs a script under the debugger, and pauses it at a visit of a line or before a compile.

``process`` runs in the script's process, ``program`` and ``debugger`` in the inspector's, and
``messages`` passes between them. It may import ``queries``, and never Textual. Start at
``debugger``. ``recordings`` runs a script again with no debugger.
"""
