"""Connects agents to envs: the lock-step loop, rollout workers, the ZeroMQ transport and the drivers."""
