"""The runner behind `blockstep script`, which recreates the environment that Malmo scripts expect."""
