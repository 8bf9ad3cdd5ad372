"""Runs unedited code as plain Python, counts its calls and trips, and has what pays compiled.

Start at ``instrument``, which shows the code that is added, and then read ``monitor``. Nothing here
imports NumPy or the compiler, so a script with nothing to gain never pays for them.

It is private.
"""
