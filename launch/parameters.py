"""Annotated parameter types that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter
from cyclopts.validators import Number

from blockstep.errors import UsageError
from blockstep.tasks.options import AnyTaskOptions, TaskOptions

SEED_LIMIT = 2**32  # exclusive
MAX_ENV_COUNT = 2**20

if TYPE_CHECKING:  # mypy does not accept a generated class in an annotation
    TaskOptionsParameter = TaskOptions
else:
    TaskOptionsParameter = Annotated[AnyTaskOptions, Parameter(name="*", group=Group("Task options"))]
DEFAULT_TASK_OPTIONS = AnyTaskOptions()
Seed = Annotated[int, Parameter(validator=Number(gte=0, lt=SEED_LIMIT))]
PositiveIntOption = Annotated[int, Parameter(validator=Number(gte=1))]
EnvCount = Annotated[
    int,
    Parameter(
        validator=Number(gte=1, lte=MAX_ENV_COUNT),
        help="The number of envs that each bridge steps as a batch on the engine.",
    ),
]
ClientUrls = Annotated[
    tuple[str, ...],
    Parameter(
        help="The client: embedded, malmo://HOST:PORT or minerl://HOST:PORT. Repeat it to use several.",
        consume_multiple=False,
    ),
]
PythonPath = Annotated[
    Path | None, Parameter(help="For mario and gym:ID: the Python interpreter in which the env is installed.")
]
SampleFlag = Annotated[bool, Parameter(help="A3C: sample each action from the policy. This is the default.")]
GreedyFlag = Annotated[
    bool, Parameter(help="A3C: take the most probable action. Value-based agents are always greedy.")
]
KeyDirectory = Annotated[
    Path | None,
    Parameter(
        help="The key directory written by `blockstep keys`. "
        "Default for a non-loopback address: ~/.config/blockstep/keys."
    ),
]
RecoveryTimeout = Annotated[
    Annotated[float, Parameter(validator=Number(gte=1, lt=1e9))] | None,
    Parameter(
        help="Seconds to wait for a reconnection after the last client or the agent server disconnects."
    ),
]
JsonFlag = Annotated[bool, Parameter(help="Print the result as one JSON object.")]


def resolve_sampling(sample: bool, greedy: bool) -> bool | None:
    """Return True for --sample, False for --greedy, and None for the agent's default."""
    if sample and greedy:
        raise UsageError("--sample and --greedy are mutually exclusive. Pass at most one.")
    return sample if sample or greedy else None
