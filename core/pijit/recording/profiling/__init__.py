"""Profiles a recorded run by the user's lines, plain and compiled alike.

Start at ``profiler``, which writes one trace's profile. ``sampler`` takes raw stacks on a thread
that needs no GIL, ``stacks`` says what each was doing, and ``graphs`` shares a graph's time among
its lines.
"""
