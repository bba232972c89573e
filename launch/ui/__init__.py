"""User interaction: printing results, and playing with the keyboard."""
