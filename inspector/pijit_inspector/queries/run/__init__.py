"""The run itself: any visit of the user's lines with its real values, and the ways between them.

*Time* counts the visits of all lines, from 0. ``timeline`` replays to any time, and ``cursor``
stays at one. ``moves`` and ``stops`` find the next time to go to. Importing these loads NumPy.
"""
