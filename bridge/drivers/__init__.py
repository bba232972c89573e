"""Lock-step drivers for real Minecraft clients: Malmo's AgentHost protocol and MineRL's MalmoEnv protocol."""
