"""What recording a run's values and replaying them have in common.

``pure`` says what a replay may call, ``sources`` indexes the user's code, and ``heap`` turns
objects into data. ``recording.values`` writes checkpoints, and ``interpreter`` runs on from them.

This package is private.
"""
