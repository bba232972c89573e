from dataclasses import replace

import pytest
from support.training import train_agent

from blockstep.agents.checkpoint import Budget, load_checkpoint


@pytest.fixture(scope="session")
def run_directory(tmp_path_factory):
    """The output of a short training run. Copy it before modifying it."""
    directory = tmp_path_factory.mktemp("run")
    train_agent(directory, 50_000, size="8")
    return directory


@pytest.fixture
def checkpoint(run_directory):
    """The run's checkpoint, with a budget of 200 more steps."""
    saved = load_checkpoint(run_directory)
    return replace(saved, budget=Budget("steps", saved.counters.steps + 200))
