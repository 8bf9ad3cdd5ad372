"""Replays a recorded run from its checkpoints, by interpreting the source that the trace holds.

The source is data here. It is never compiled or imported, it can reach only what
``checkpoints.pure`` lists, and all else that the program got comes from the trace's events.

Start at ``machine``. ``statements`` and ``expressions`` turn syntax into closures, ``objects`` and
``library`` are all that those can touch, and ``replay`` runs a machine a little at a time.

This package is private.
"""
