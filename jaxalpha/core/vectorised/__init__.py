"""Logarithms and log-gammas that a CPU takes a vector register at a time.

XLA calls the C library for each float64 logarithm, which also stops it vectorising all that is
fused with the call. Users' densities are full of them, so they are replaced after tracing.
"""

from jaxalpha.core.vectorised.rewriting import vectorised

__all__ = ["vectorised"]
