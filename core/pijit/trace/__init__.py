"""The trace: typed events, and the one SQLite file that holds them. It knows no stage.

This package is private.
"""
