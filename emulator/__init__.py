"""The embedded client's servers: the engine behind Malmo's and MineRL's protocols, with fault injection."""
