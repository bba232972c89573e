"""Network confinement of real clients: a private namespace, and a relay between it and the host."""
