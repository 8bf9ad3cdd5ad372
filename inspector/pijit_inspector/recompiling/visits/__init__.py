"""Gives the nodes and the tiles of a compile their values at one visit of the run.

``anchors`` takes some from the replay, ``nodes`` computes the rest and checks the two against each
other, and ``tiles`` runs a task on them. Start at ``visit``.
"""
