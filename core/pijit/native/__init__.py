"""Runs an encoded function on the CPU: LLVM vector code for its kernels, on a thread pool.

This package is private.
"""
