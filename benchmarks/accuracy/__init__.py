"""The parts of ``math_functions.py``."""
