"""Computation of a mission's state features, rewards and episode endings from the simulation's state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.voxel.observations.features import STEP_RESULT, compute_features
from blockstep.tasks.client import ClientStep
from blockstep.tasks.mission.state import ClientState, StateEncoder
from blockstep.tasks.task import Info

NO_LAYOUT_SEED = -1


class StepEvaluator:
    """Runs `compute_features` on a batch of envs, and owns its buffers.

    Attributes:
        results: One STEP_RESULT record per env, for the latest step.
        columns: Views of the fields of `results`, by name.
    """

    def __init__(
        self,
        encoders: Sequence[StateEncoder],
        layout_seed: int | None,
        worlds: NDArray[np.void],
        has_blocks: bool,
    ) -> None:
        """`has_blocks` is False if the records in `worlds` are filled from a client's observations."""
        env_count = len(worlds)
        self.results = np.zeros(env_count, STEP_RESULT)
        self.columns = {name: self.results[name] for name in STEP_RESULT.names or ()}
        self._layout_seed = layout_seed
        self._features_shape = (env_count, encoders[-1].feature_range.stop)
        self._encoders = encoders[::-1]  # the first encoder updates `results`, so it runs last
        self._kernel_inputs = []
        for encoder in self._encoders:
            layouts = encoder.layouts.copy()
            layouts["has_blocks"] = has_blocks
            layouts["layout_seed"] = NO_LAYOUT_SEED if layout_seed is None else layout_seed
            layouts["updates_results"] = encoder is encoders[0]
            values = np.zeros((env_count, encoder.value_count))
            self._kernel_inputs.append((worlds, layouts, encoder.regions, encoder.binnings, values))

    def start_episodes(self, seeds: NDArray[np.int64]) -> NDArray[np.int64]:
        """Mark the next evaluation as the reset of the episodes with `seeds`. Return their layout seeds."""
        self.columns["next_seed"][:] = seeds
        self.columns["needs_reset"][:] = True
        return seeds if self._layout_seed is None else np.full_like(seeds, self._layout_seed)

    def evaluate(self) -> NDArray[np.uint8]:
        """Update `results` from the simulation, and return the features of each env."""
        features = np.zeros(self._features_shape, np.uint8)
        for inputs in self._kernel_inputs:
            compute_features(*inputs, features, self.results)
        return features

    def evaluate_observation(self, observation: Mapping[str, Any], state: ClientState) -> NDArray[np.uint8]:
        """Load a client's `observation` into `state`, unless it is empty, and return the features."""
        features = np.zeros(self._features_shape, np.uint8)
        for encoder, inputs in zip(self._encoders, self._kernel_inputs, strict=True):
            *_, values = inputs
            if observation:
                encoder.load_observation(observation, state, values[0])
            compute_features(*inputs, features, self.results)
        env_features: NDArray[np.uint8] = features[0]
        return env_features

    def get_single_result(self) -> tuple[float, bool, bool, Info]:
        """Return the reward, `terminated`, `truncated` and `info` of a batch of one env."""
        result: Any = self.results.item(0)
        reward, score, _, seed, _, state, terminated, truncated, success, _ = result
        info = {"seed": seed, "score": score, "success": success, "is_success": success, "state": state}
        return reward, terminated, truncated, info

    def attach_reward(self, index: int, step: ClientStep) -> ClientStep:
        """Return `step` with the reward of env `index`. The first step adds the reset tick's reward."""
        reward = self.columns["reward"].item(index)
        rewards = {0: reward} if reward or step.rewards else {}
        return replace(step.with_rewards(rewards), mission_rewards=step.rewards)
