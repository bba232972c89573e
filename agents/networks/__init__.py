"""Q-functions: a table, a sparse MLP in numba, and torch networks."""
