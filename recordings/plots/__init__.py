"""Visualization of episodes: learning curves, mini-maps and the live window."""
