"""The `treechop` task: collect wood from pixel observations, as in Muscoi's A3C thesis."""

from gymnasium.spaces import Discrete

from blockstep.mission_xml.dialects import DIALECT_TITLES, Dialect
from blockstep.mission_xml.model import Mission
from blockstep.tasks import frames
from blockstep.tasks.client import Client
from blockstep.tasks.options import TreechopOptions
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import Task
from blockstep.tasks.treechop.actions import ACTION_REPEAT
from blockstep.tasks.treechop.config import ENGINE_DIALECT, TreechopConfig
from blockstep.tasks.treechop.envs import TreechopClientEnv, TreechopEnv, TreechopVectorEnv
from blockstep.utils.logs import log_warning_once

_NO_STICKS = "has leaves that drop no sticks in the real game, so only logs are rewarded."
_ASYNCHRONOUS = f"It does not wait for the agent, so a step lasts more than {ACTION_REPEAT} ticks."
_CLIENT_LIMITATIONS = {
    "minerl": _NO_STICKS,
    "malmo": f"{_NO_STICKS} It cannot set a forest's seed. {_ASYNCHRONOUS}",
    "malmo-0.36": f"{_NO_STICKS} It cannot select the forest biome. {_ASYNCHRONOUS}",
}


class Treechop(Task):
    """A step repeats its action for five ticks, sums their rewards and observes the last four frames."""

    evaluation_episodes = 200
    ticks_per_step = ACTION_REPEAT

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec
        self.config = TreechopConfig.from_options(spec.get_options(TreechopOptions))
        self.actions = self.config.actions
        self.observation_space = frames.create_stack_space()
        self.action_space = Discrete(len(self.actions))

    @property
    def observes_frames(self) -> bool:
        return True

    def get_evaluation_spec(self) -> TaskSpec:
        return self.spec.with_options(layout_seed=None, rebuild_every=None)

    def mission(self, seed: int) -> Mission:
        return self.get_dialect_mission(ENGINE_DIALECT, seed)

    def get_dialect_mission(self, dialect: Dialect, seed: int) -> Mission:
        return self.config.create_mission(dialect, self.spec.get_layout_seed(seed))

    def commands(self, action: int) -> tuple[str, ...]:
        return self.actions[action].get_commands()

    def vector_env(self, num_envs: int) -> TreechopVectorEnv:
        return TreechopVectorEnv(self, self.config, num_envs)

    def single_env(self) -> TreechopEnv:
        return TreechopEnv(self.vector_env(1))

    def client_env(self, client: Client) -> TreechopClientEnv:
        """Create an env whose task has only the settings that `client` supports, as recordings store it."""
        task = self._restrict_to_dialect(client.dialect) if client.dialect else self
        return TreechopClientEnv(task, task.config, client)

    def _restrict_to_dialect(self, dialect: Dialect) -> "Treechop":
        """Return the task without the settings that `dialect` ignores, and warn about the differences."""
        unsupported_keys = []
        if self.config.instant_breaking and dialect != "minerl":
            unsupported_keys.append("instant_breaking")
        if self.config.frozen_time and dialect == "minerl-1.0":
            unsupported_keys.append("frozen_time")
        task = Treechop(self.spec.with_options(**dict.fromkeys(unsupported_keys, False)))
        title = DIALECT_TITLES[dialect]
        if unsupported_keys:
            features = " or ".join(unsupported_keys).replace("_", " ")
            log_warning_once(f"{title} has no {features}, so it plays {task.spec}.")
        if dialect in _CLIENT_LIMITATIONS:
            log_warning_once(f"{title} {_CLIENT_LIMITATIONS[dialect]}")
        return task
