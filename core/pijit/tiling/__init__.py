"""Turns each kernel into one tile program over logical tensors, and a grid to run it on.

This package is private.
"""
