"""Selection of the fastest Q-function implementation that supports a task and a config."""

import gc
import sys
from importlib import import_module

import numpy as np

from blockstep.agents.checkpoint import Checkpoint
from blockstep.agents.compatibility import translate_shape_errors
from blockstep.agents.config import DqnConfig
from blockstep.agents.networks.input_spec import create_input_spec
from blockstep.agents.networks.q_function import QFunction
from blockstep.agents.networks.table import QTable
from blockstep.errors import UsageError
from blockstep.tasks.task import BaseTask

MIN_CONV_GRID_SIZE = 6  # cells per side


def load_q_function(checkpoint: Checkpoint, task: BaseTask) -> QFunction:
    """Create the Q-function of `checkpoint`, with its weights if it has any.

    For a dojo network this is the meta module, which has one output per skill.
    """
    q_function = _create_q_function(checkpoint, task, len(checkpoint.skills) or int(task.action_space.n))
    if checkpoint.arrays:
        with translate_shape_errors(task):
            q_function.load(checkpoint.arrays)
    return q_function


def import_torch() -> None:
    """Import torch and exempt its objects from garbage collection.

    Scanning them would take most of a second, both now and at exit.
    """
    if "torch" not in sys.modules and gc.isenabled():
        gc.disable()
        try:
            import_module("torch")
            gc.freeze()
        finally:
            gc.enable()


def _create_q_function(checkpoint: Checkpoint, task: BaseTask, action_count: int) -> QFunction:
    """Import each network only when it is used, because importing torch takes seconds."""
    config = checkpoint.config
    if not isinstance(config, DqnConfig):
        # Optimistic initialisation at one reward unit makes the agent visit every state.
        return QTable(action_count, initial_value=float(config.scale_rewards))
    space = task.observation_space
    input_spec = create_input_spec(space, checkpoint)
    if config.network == "deep" and space.dtype == np.uint8 and not input_spec.is_frame:
        from blockstep.agents.networks.sparse_mlp import SparseMlp

        return SparseMlp(input_spec.scales, action_count, config, checkpoint.seed)
    is_grid = len(space.shape) == 3 and min(space.shape[1:]) >= MIN_CONV_GRID_SIZE
    if config.network == "conv" and not (is_grid or input_spec.is_frame):
        raise UsageError(
            f"--network conv needs frames or a grid of at least {MIN_CONV_GRID_SIZE}x{MIN_CONV_GRID_SIZE} "
            f"cells, and {task.spec} has neither. Pass --network deep."
        )
    import_torch()
    from blockstep.agents.networks.torch_network import TorchQNetwork

    return TorchQNetwork(input_spec, action_count, config, checkpoint.seed)
