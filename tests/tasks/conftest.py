import sys

import pytest

from blockstep.tasks.external.task import TRUSTED_MODULES_VARIABLE
from blockstep.tasks.user_modules import TRUSTED_TASKS_VARIABLE


@pytest.fixture(autouse=True)
def isolate_trusted_code(monkeypatch):
    """Undo the changes that naming a task file or a Gymnasium module makes to the process."""
    monkeypatch.setenv(TRUSTED_TASKS_VARIABLE, "")
    monkeypatch.setenv(TRUSTED_MODULES_VARIABLE, "")
    monkeypatch.setattr(sys, "path", list(sys.path))
