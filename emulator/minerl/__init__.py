"""The embedded client's server for the MalmoEnv protocol and its MineRL dialects."""
