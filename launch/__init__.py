"""The command-line interface, and the launching of clients, clusters and experiments."""
