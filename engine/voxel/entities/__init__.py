"""Entity simulation: storage, physics, health, mob AI and ray casting."""
