"""The two levels of a dojo network: the meta module selects a skill, and the skill selects the action.

Each level is an ordinary session over a Q-function, so either one can be frozen or learning.
"""

from collections.abc import Iterator

import numpy as np

from blockstep.agents.array_types import Floats, NamedArrays
from blockstep.agents.checkpoint import Checkpoint, get_skill_arrays, merge_skill_arrays
from blockstep.agents.networks.factory import load_q_function
from blockstep.agents.networks.q_function import QFunction
from blockstep.bridge.turns import AgentSession, Decision, StepBatch
from blockstep.tasks.registry import build_task
from blockstep.tasks.task import Array, BaseTask

UNFREEZE_FRACTION = 0.1  # of the meta module's budget, after which `unfreeze` takes effect


class AdaptedSkill:
    """Adapts a QFunction trained on the mission `skill_task` to the features and actions of `task`."""

    def __init__(self, q_function: QFunction, skill_task: BaseTask, task: BaseTask) -> None:
        # Imported here so that grid tasks never load the voxel engine.
        from blockstep.tasks.mission.task import MissionTask

        assert isinstance(task, MissionTask) and isinstance(skill_task, MissionTask)
        self._q_function = q_function
        self._feature_slice = task.get_feature_slice(skill_task.encoding)
        self._to_task_action = [
            task.actions.index(task.encoding.complete_action(action)) for action in skill_task.actions
        ]
        self._to_skill_action = np.full(len(task.actions), -1)
        self._to_skill_action[self._to_task_action] = range(len(self._to_task_action))
        self.action_mask = self._to_skill_action >= 0

    def get_inputs(self, batch: StepBatch) -> Array:
        return batch.observations

    def compute_values(self, inputs: Array) -> Floats:
        values = np.zeros((len(inputs), len(self.action_mask)), np.float32)
        values[:, self._to_task_action] = self._q_function.compute_values(self._select_features(inputs))
        return values

    def accumulate_gradients(
        self, inputs: Array, actions: Array, targets: Floats, weights: Floats | float
    ) -> Floats:
        features = self._select_features(inputs)
        return self._q_function.accumulate_gradients(
            features, self._to_skill_action[actions], targets, weights
        )

    def apply_gradients(self, learning_rate: float) -> None:
        self._q_function.apply_gradients(learning_rate)

    def get_state(self) -> NamedArrays:
        return self._q_function.get_state()

    def load(self, state: NamedArrays) -> None:
        self._q_function.load(state)

    def _select_features(self, inputs: Array) -> Array:
        return np.ascontiguousarray(inputs[:, self._feature_slice])


class SkillSet:
    """All skills as one QFunction, which evaluates each row with the skill at index `batch.state`."""

    def __init__(self, modules: dict[str, QFunction], task: BaseTask) -> None:
        space = task.observation_space
        self.modules = modules
        self.selection_counts = np.zeros(len(modules), np.int64)  # the steps taken by each skill
        self._modules_with_gradients: set[QFunction] = set()
        self._action_count = int(task.action_space.n)
        self.action_masks = np.ones((len(modules), self._action_count), np.bool_)
        for action_mask, module in zip(self.action_masks, modules.values(), strict=True):
            if isinstance(module, AdaptedSkill):
                action_mask[:] = module.action_mask
        self._row_dtype = np.dtype([("skill", "u1"), ("observation", space.dtype, space.shape)])

    def get_inputs(self, batch: StepBatch) -> Array:
        rows = np.empty(len(batch.state), self._row_dtype)
        rows["skill"] = batch.state
        rows["observation"] = batch.observations
        return rows.view(np.uint8).reshape(len(rows), -1)  # numpy copies bytes much faster than records

    def compute_values(self, inputs: Array) -> Floats:
        values = np.empty((len(inputs), self._action_count), np.float32)
        for module, rows, observations in self._group_by_skill(inputs):
            values[rows] = module.compute_values(observations)
        return values

    def accumulate_gradients(
        self, inputs: Array, actions: Array, targets: Floats, weights: Floats | float
    ) -> Floats:
        errors = np.empty_like(targets)
        weights = np.broadcast_to(np.float32(weights), targets.shape)
        for module, rows, observations in self._group_by_skill(inputs):
            errors[rows] = module.accumulate_gradients(
                observations, actions[rows], targets[rows], weights[rows]
            )
            self._modules_with_gradients.add(module)
        return errors

    def apply_gradients(self, learning_rate: float) -> None:
        while self._modules_with_gradients:
            self._modules_with_gradients.pop().apply_gradients(learning_rate)

    def get_state(self) -> NamedArrays:
        return merge_skill_arrays(module.get_state() for module in self.modules.values())

    def load(self, state: NamedArrays) -> None:
        for index, module in enumerate(self.modules.values()):
            module.load(get_skill_arrays(state, index))

    def _group_by_skill(self, inputs: Array) -> Iterator[tuple[QFunction, Array, Array]]:
        """Yield each skill that occurs in `inputs`, with the indices and observations of its rows."""
        records = inputs.view(self._row_dtype)[:, 0]
        for index, module in enumerate(self.modules.values()):
            if len(rows := np.flatnonzero(records["skill"] == index)):
                yield module, rows, records["observation"][rows]


class DojoSession:
    """Asks `meta_session` for a skill every `hold_steps` steps, and `skill_session` for every action."""

    def __init__(
        self,
        meta_session: AgentSession,
        skill_session: AgentSession,
        skills: SkillSet,
        hold_steps: int,
        num_envs: int,
    ) -> None:
        self._meta_session = meta_session
        self._skill_session = skill_session
        self._hold_steps = hold_steps
        self._selection_counts = skills.selection_counts
        self._action_masks = None if skills.action_masks.all() else skills.action_masks
        self._one_hot = np.eye(len(skills.modules), dtype=np.bool_)
        self._active_skills = np.zeros(num_envs, np.int64)
        self._episode_steps = np.zeros(num_envs, np.int64)

    def act(self, batch: StepBatch) -> Decision | None:
        self._episode_steps = np.where(batch.first, 0, self._episode_steps + 1)
        can_switch = self._episode_steps % self._hold_steps == 0
        skill_mask = self._one_hot[self._active_skills] | can_switch[:, None]
        selection = self._meta_session.act(batch._replace(action_mask=skill_mask))
        assert selection
        self._active_skills = selection.actions
        is_running = ~(batch.terminated | batch.truncated)
        self._selection_counts += np.bincount(self._active_skills[is_running], minlength=len(self._one_hot))
        if self._action_masks is not None:
            batch = batch._replace(action_mask=batch.action_mask & self._action_masks[self._active_skills])
        return self._skill_session.act(batch._replace(state=self._active_skills))

    def reflect(self) -> None:
        self._meta_session.reflect()
        self._skill_session.reflect()


def load_skills(checkpoint: Checkpoint, task: BaseTask) -> SkillSet:
    """Create the skills of the dojo network in `checkpoint`, to act in `task`."""
    return SkillSet({name: _load_skill(skill, task) for name, skill in checkpoint.skills.items()}, task)


def _load_skill(skill: Checkpoint, task: BaseTask) -> QFunction:
    if skill.task.encoding == task.spec.encoding:
        return load_q_function(skill, task)
    skill_task = build_task(skill.task)
    return AdaptedSkill(load_q_function(skill, skill_task), skill_task, task)
