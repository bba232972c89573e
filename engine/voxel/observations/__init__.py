"""Observations of the simulation state: Malmo JSON, binary feature vectors and frame stacks."""
