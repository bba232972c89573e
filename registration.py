"""Registration of the Gymnasium env ids."""

_TASK_NAMES_BY_ENV_ID = {
    "Dungeon-v0": "dungeon",
    "Simple-v0": "simple",
    "Complex-v0": "complex",
    "DojoDiamond-v0": "dojo-diamond",
    "DojoZombie-v0": "dojo-zombie",
    "DojoExplore-v0": "dojo-explore",
    "Snake-v0": "snake",
    "Treechop-v0": "treechop",
    "Mission-v0": None,
    "Task-v0": None,
}


def register_envs() -> None:
    """Register the `blockstep/*` ids. Entry points are strings, so no task is imported before it is used."""
    import gymnasium

    for env_id, task_name in _TASK_NAMES_BY_ENV_ID.items():
        gymnasium.register(
            f"blockstep/{env_id}",
            entry_point="blockstep.bridge.envs:make_env",
            vector_entry_point="blockstep.bridge.envs:make_vector_env",
            kwargs={"task": task_name},
        )
