"""Bridges, clients and experiment runs on a Ray cluster. Ray schedules them; steps still use ZeroMQ."""
