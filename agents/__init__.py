"""Learning algorithms, their networks, configs and checkpoints, and the policies that they produce."""
