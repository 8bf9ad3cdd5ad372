"""Answers questions about NumPy arrays of any dtype, layout and size. It needs no trace.

These modules import NumPy, so import them only when an array is to be shown. Work on a whole array
goes block by block and reports to ``store.progress``, through which it can be cancelled. Start at
``elements`` and then ``summary``.
"""
