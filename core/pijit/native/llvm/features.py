"""Tests for instructions that LLVM would otherwise replace with a slow or missing library call."""

import platform

from pijit.native.llvm import compiler


def is_arm() -> bool:
    return platform.machine().lower() in ("aarch64", "arm64")


def _has(x86_feature: str) -> bool:
    """Return whether the CPU has a feature. Every 64-bit Arm has these, and does not list them."""
    return is_arm() or x86_feature in compiler.host_features()


def has_fused_multiply_add() -> bool:
    return _has("fma")


def quiet_comparison_bytes() -> int:
    """Return the widest vector that can be ordered without a NaN raising a flag, or 0."""
    if "avx512f" in compiler.host_features():
        return 64
    return 32 if "avx" in compiler.host_features() else 0


def converts_float16() -> bool:
    return _has("f16c")
