"""The options with which a user overrides a preset. The field names are the `train` command's options."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from blockstep.agents.config import NetworkName, SkillInputs

Preset = Literal["default", "paper"]


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentOptions:
    """Overrides of a preset. Each algorithm accepts a subset of them.

    Parameters
    ----------
    replay:
        Use classic DQN: a replay buffer, a target network and decaying epsilon.
    double:
        Use double DQN. Implies --replay.
    dueling:
        Use a dueling head. Implies --replay, because the default learner already has one.
    prioritised:
        Use prioritised replay. Implies --replay.
    network:
        The architecture: an MLP, an MLP without activations, or a convolutional network.
    hidden:
        The size of a hidden layer. Repeat the option for each layer.
    rate:
        The learning rate.
    discount:
        The discount factor per step.
    workers:
        A3C: the number of worker processes. Default: one per core, or one per client.
    entropy:
        A3C: the entropy coefficient; 0 disables the bonus. Repeat the option to set one per worker.
    memory:
        A3C: the size of the LSTM; 0 disables it.
    inputs:
        Dojo: whether a skill observes only the channels that its dojo needs, or all of them. Default:
        unlimited with --unfreeze or --cointoss, otherwise limited.
    unfreeze:
        Dojo: continue training the skills after the first 10% of the meta module's budget.
    cointoss:
        Dojo: skip the dojos, select a module at random on each step, and train the modules.
    extra_module:
        Dojo: add a module that is trained on the full task.
    hold:
        Dojo: the number of steps for which a selected skill stays active.
    skill:
        Dojo: a run directory to use as a skill instead of the built-in ones. Repeat the option for each
        skill.
    """

    replay: bool = False
    double: bool = False
    dueling: bool = False
    prioritised: bool = False
    network: NetworkName | None = None
    hidden: tuple[int, ...] = ()
    rate: float | None = None
    discount: float | None = None
    workers: int | None = None
    entropy: tuple[float, ...] = ()
    memory: int | None = None
    inputs: SkillInputs | None = None
    unfreeze: bool = False
    cointoss: bool = False
    extra_module: bool = False
    hold: int = 1
    skill: tuple[str, ...] = ()

    def get_overrides(self) -> dict[str, Any]:
        """Return the options that differ from their defaults, by name."""
        return {
            option.name: value
            for option in fields(self)
            if (value := getattr(self, option.name)) != option.default
        }


DEFAULT_AGENT_OPTIONS = AgentOptions()
