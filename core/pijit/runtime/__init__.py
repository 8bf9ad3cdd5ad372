"""Wires the stages together: ``jit``, its cache, and the backends.

This package is private.
"""
