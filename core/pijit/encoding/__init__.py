"""A tiled function as one relocatable block of bytes, and the tasks that it expands to.

This package is private.
"""
