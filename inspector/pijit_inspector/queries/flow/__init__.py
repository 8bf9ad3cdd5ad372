"""The flow within one stage: ``blocks`` has that of control, and ``slices`` that of values.

networkx is imported inside the functions, as it is too slow to load for the first frame.
"""
