"""The state that A3C workers share without a lock: the weights, the Adam state and the statistics."""

import multiprocessing
from copy import copy
from dataclasses import replace

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from blockstep.agents.a3c.model import ActorCritic, load_model
from blockstep.agents.checkpoint import Checkpoint
from blockstep.agents.episode_statistics import PROCESS_TOTALS, EpisodeStatistics
from blockstep.agents.networks.tensors import ADAM_STATE_KEYS, apply_adam_step
from blockstep.agents.progress import TrainingProgress
from blockstep.tasks.registry import build_task
from blockstep.tasks.task import BaseTask


class SharedParameters:
    """Shared memory, passed to each worker process as an argument. It is anonymous, so it cannot leak."""

    def __init__(self, size: int, worker_count: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._vectors = {
            name: context.RawArray("f", 1 if name == "step" else size)
            for name in ("weights", *ADAM_STATE_KEYS)
        }
        self._totals = context.RawArray("B", worker_count * PROCESS_TOTALS.itemsize)

    def get_tensor(self, name: str) -> torch.Tensor:
        """Return a flat view of "weights", or of one of the ADAM_STATE_KEYS."""
        return torch.frombuffer(self._vectors[name], dtype=torch.float32)

    def get_statistics(self, worker_index: int) -> EpisodeStatistics:
        """Return a view of all workers' statistics that writes to the record of `worker_index`."""
        return EpisodeStatistics(np.frombuffer(memoryview(self._totals), PROCESS_TOTALS), worker_index)


class SharedAdam:
    """Applies one worker's gradients to the shared weights, and keeps its `model` synchronised with them."""

    def __init__(self, model: ActorCritic, shared: SharedParameters, max_grad_norm: float) -> None:
        self._parameters = list(model.parameters())
        self._max_grad_norm = max_grad_norm
        self._shared_weights = shared.get_tensor("weights")
        self._local_weights = self._shared_weights.to(model.device, copy=True)
        vector_to_parameters(self._local_weights, model.get_learned_tensors())  # makes them views of it
        self._parameter_count = sum(parameter.numel() for parameter in self._parameters)
        self._state = {key: shared.get_tensor(key)[: self._parameter_count] for key in ADAM_STATE_KEYS}

    def minimize_loss(self, loss: torch.Tensor, learning_rate: float) -> None:
        """Take one step on the shared weights, then copy them to the model."""
        count = self._parameter_count
        gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss, self._parameters)])
        norm = gradient.norm()
        if norm.isfinite():  # otherwise one NaN from an env would permanently corrupt every worker
            gradient = gradient.mul_((self._max_grad_norm / norm).clamp(max=1)).cpu()
            apply_adam_step([self._shared_weights[:count]], [gradient], [self._state], learning_rate)
        self._shared_weights[count:].copy_(self._local_weights[count:])  # the running means
        self._local_weights.copy_(self._shared_weights)


class A3cCoordinator:
    """The parent process's view of an A3C run. It allocates the shared memory and creates checkpoints.

    Call `progress.refresh_counters` to read the workers' progress. Pass `task` if the checkpoint's task is
    already built.
    """

    def __init__(self, checkpoint: Checkpoint, worker_count: int, task: BaseTask | None = None) -> None:
        torch.set_num_threads(1)
        task = task or build_task(checkpoint.task)
        self.worker_count = worker_count
        self._model = load_model(checkpoint, task).cpu()
        tensors = self._model.get_learned_tensors()
        weights = parameters_to_vector(tensors).detach()
        self.shared_parameters = shared = SharedParameters(len(weights), worker_count)
        vector_to_parameters(shared.get_tensor("weights").copy_(weights), tensors)  # makes them views of it
        if checkpoint.arrays:
            for key in ADAM_STATE_KEYS:
                shared.get_tensor(key).copy_(torch.tensor(checkpoint.arrays[f"adam/{key}"]))
        self.progress = TrainingProgress(checkpoint, task, shared.get_statistics(0))

    def get_checkpoint(self) -> Checkpoint:
        """Return a copy of the current shared state."""
        progress = self.progress
        progress.refresh_counters()
        adam_state = {
            f"adam/{key}": self.shared_parameters.get_tensor(key).numpy().copy() for key in ADAM_STATE_KEYS
        }
        arrays = self._model.get_state() | adam_state
        return replace(progress.initial, arrays=arrays, counters=copy(progress.counters))
