"""Routines: the host ops that native code runs by calling inner loops, with no Python in between.

``sweeps.py`` has the description of one, and ``forms.py`` says which calls have one.
"""
