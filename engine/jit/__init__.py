"""Compilation, caching and memory access for kernels. No other package imports numba or llvmlite."""
