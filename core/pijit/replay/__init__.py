"""Runs graphs again, away from their program: to verify, to reproduce, and to ask what if.

This package is private.
"""
