"""The MalmoEnv protocol in its MineRL 0.4 and 1.0 dialects, and a lock-step driver for both."""
