"""Runs the host ops that have a routine (``ir/routines``), with no Python in between.

Start at ``codegen.py``. ``loops.py`` finds each inner loop, which is NumPy's or one of those here.
"""
