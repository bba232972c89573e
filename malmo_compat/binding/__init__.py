"""The implementation of MalmoPython. Its public names keep the official binding's spelling."""
