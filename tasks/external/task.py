"""The base classes for tasks that are not Minecraft missions, and helpers for `gym:` task names."""

import os
import zlib
from abc import abstractmethod

from blockstep.errors import UsageError
from blockstep.tasks.catalog import GYM_PREFIX
from blockstep.tasks.client import ClientEndpoint, ClientStep
from blockstep.tasks.env_pool import EnvPool
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import (
    BaseTask,
    Info,
    TaskEnv,
    TaskVectorEnv,
    build_success_info,
    create_no_mission_error,
)

# The environment variable that lists the modules which `gym:MODULE:ID` may import. Children inherit it.
TRUSTED_MODULES_VARIABLE = "BLOCKSTEP_MODULES"


class ExternalTask(BaseTask):
    """A task whose env comes from another package. Only its envs need that package to be installed."""

    @property
    def benefits_from_batching(self) -> bool:
        # With image observations rendering is the whole cost, and finished envs would keep rendering.
        return len(self.observation_space.shape) != 3

    def get_tabular_spec(self) -> TaskSpec:
        raise UsageError(
            f"A tabular agent needs discrete observations, which {self.spec} lacks. Use --agent a3c or dqn."
        )

    @abstractmethod
    def single_env(self) -> TaskEnv: ...

    def vector_env(self, num_envs: int) -> TaskVectorEnv:
        return EnvPool([self.single_env() for _ in range(num_envs)])

    def connect_env(self, endpoint: ClientEndpoint) -> TaskEnv:
        raise UsageError(f"{self.spec.name} does not run in Minecraft. Remove --client.")


class ExternalEnv(TaskEnv):
    """An env of an `ExternalTask`. It has no Malmo observations, so it cannot be recorded or watched."""

    def create_info(self, score: float, success: bool) -> Info:
        """Return the `info` of a reset or a step."""
        return {"seed": self.episode_seed, "score": score, **build_success_info(success)}

    def get_client_step(self) -> ClientStep:
        raise create_no_mission_error(self.task.spec.name)


def reduce_seed(seed: int) -> int:
    """Reduce `seed` to the 32 bits that many envs require.

    Training seeds are larger, and are hashed into the upper half, away from the evaluation seeds.
    """
    return seed if seed < 2**32 else zlib.crc32(seed.to_bytes(8)) | 2**31


def is_external_task(name: str) -> bool:
    """Return whether `name` is that of an `ExternalTask`, without building the task."""
    return name.lower() == "mario" or name.lower().startswith(GYM_PREFIX)


def parse_gym_name(name: str) -> tuple[str, str]:
    """Split `gym:MODULE:ID` into the module and the id. The module is empty for `gym:ID`."""
    module, _, env_id = name[len(GYM_PREFIX) :].rpartition(":")
    return module, env_id


def trust_gym_module(name: str) -> None:
    """Allow this process and its children to import the module in `name`, which the user has passed."""
    module, _ = parse_gym_name(name)
    if module and not is_trusted_module(module):
        os.environ[TRUSTED_MODULES_VARIABLE] = " ".join([*_get_trusted_modules(), module])


def is_trusted_module(module: str) -> bool:
    return module in _get_trusted_modules()


def _get_trusted_modules() -> list[str]:
    return os.environ.get(TRUSTED_MODULES_VARIABLE, "").split()
