"""Q-learning, for both networks and tables."""
