"""Interprets bytecode symbolically, to find graphs, guards, side effects and breaks.

This package is private.
"""
