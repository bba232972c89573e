"""The ZeroMQ transport between bridges and an agent server: protocol, endpoints, keys and authentication."""
