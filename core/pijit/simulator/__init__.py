"""Runs an encoded function on a modelled NPU: real values, and cycles from an analytic model.

This package is private.
"""
