"""Conversion of older checkpoint headers to the current format. The arrays need no conversion.

Format 2 added A3C. Format 3 added channels-last frames with more than four channels, and marks its
settings with `knows_stacks`. Format 4 stores a mission file's encoding, and replaces the `settings` object
that all algorithms shared by `algorithm` and `config`.
"""

from typing import Any

from blockstep.tasks.spec import TaskSpec

Header = dict[str, Any]

FIRST_VERSION_WITH_ENCODING = 4
LEGACY_MAX_LAST_AXIS_CHANNELS = 4
RENAMED_KEYS = {
    "envs": "num_envs",
    "segment_steps": "rollout_steps",
    "trace": "td_lambda",
    "rate": "learning_rate",
    "anneal": "anneal_fraction",
    "gap": "advantage_coef",
    "warm_up": "warmup_steps",
    "caution": "terminal_penalty_scale",
    "curiosity": "exploration_bonus",
    "hidden": "hidden_sizes",
    "gains": "channel_gains",
    "reaches": "channel_radii",
    "blind_to": "masked_channels",
    # In `settings.replay`:
    "target_period": "target_update_interval",
    # In `settings.dojo`:
    "inputs": "skill_inputs",
    "hold": "hold_steps",
    "skill": "skill_directories",
    # In `settings.a3c`:
    "workers": "worker_count",
    "memory": "lstm_size",
    "entropy": "entropy_coefs",
    "value_weight": "value_coef",
    "largest_norm": "max_grad_norm",
    "passes": "update_epochs",
    "whiten": "advantage_norm_epsilon",
}


def migrate_header(header: Header, version: int) -> Header:
    """Return `header`, which was written in format `version`, in the current format."""
    if "settings" in header:
        header = _migrate_settings(header)
    if version < FIRST_VERSION_WITH_ENCODING and header["task"]["xml"]:
        header = _add_encoding(header)
    return header


def _migrate_settings(header: Header) -> Header:
    """Add `algorithm` and `config`. Decoding ignores the keys that belong to other algorithms."""
    settings = header["settings"]
    config = _rename_keys(settings | (settings.get("dojo") or {}) | (settings.get("a3c") or {}))
    if config["replay"]:
        config["replay"] = _rename_keys(config["replay"])
    return header | {
        "algorithm": settings["agent"],
        "config": config,
        "skills": {name: _migrate_settings(skill) for name, skill in header["skills"].items()},
        "max_last_axis_channels": None if settings.get("knows_stacks") else LEGACY_MAX_LAST_AXIS_CHANNELS,
    }


def _rename_keys(settings: dict[str, Any]) -> dict[str, Any]:
    return {RENAMED_KEYS.get(key, key): value for key, value in settings.items()}


def _add_encoding(header: Header) -> Header:
    """Add the encoding that formats 1 to 3 implied. Their dojo skills used the dojo network's encoding."""
    # Imported here so that grid tasks never load the voxel engine.
    from blockstep.tasks.mission.encoding_migration import derive_released_encoding

    encoding = derive_released_encoding(TaskSpec.from_json(header["task"]))

    def set_encoding(header: Header) -> Header:
        skills = {name: set_encoding(skill) for name, skill in header["skills"].items()}
        return header | {"task": header["task"] | {"encoding": encoding}, "skills": skills}

    return set_encoding(header)
