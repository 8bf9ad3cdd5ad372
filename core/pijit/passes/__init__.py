"""Graph-to-graph rewrites, and the driver that applies and records them.

This package is private.
"""
