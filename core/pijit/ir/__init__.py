"""The typed SSA graph that every stage shares. It knows no stage.

This package is private.
"""
