"""Player behaviour: command parsing, controls, interaction with the world, and the inventory."""
