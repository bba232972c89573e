"""Starting, confining, supervising and diagnosing Minecraft clients."""
