"""The simulation engines, compiled with numba. They perform no I/O."""
