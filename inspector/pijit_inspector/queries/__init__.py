"""Answers questions about a trace. The interface, the commands and the exports only show these.

A query is a plain function that takes a ``Trace`` first. It asks ``trace.holds(Part.X)`` for what
it needs, and never which tool wrote the trace. Nothing here imports Textual or the compiler.

Each sub-package imports only those before it: ``store``, ``model``, ``navigation``, ``backend``,
``diagnostics``. Beside those, ``run`` goes through a run's values and ``arrays`` describes one.
Start with ``store/trace.py`` and then ``navigation/selection.py``.
"""
