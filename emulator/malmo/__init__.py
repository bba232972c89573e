"""The embedded client's server for Malmo's AgentHost protocol."""
