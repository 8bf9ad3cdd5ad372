"""Groups a graph's nodes into kernels, joined through reused workspaces.

This package is private.
"""
