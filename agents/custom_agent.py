"""An agent defined in a user's Python file. docs/extending.md describes the interface."""

from pathlib import Path

import numpy as np

from blockstep.bridge.turns import AgentSession, Decision, SessionSpec, StepBatch
from blockstep.errors import UsageError
from blockstep.tasks.user_modules import load_user_module


class CustomAgent:
    """Adapts the module at `path`, which defines `join(request)`, to the Agent protocol."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._module = load_user_module(path)
        if not hasattr(self._module, "join"):
            raise UsageError(f"{path} is not an agent. Define join(request) in it, returning a session.")

    def join(self, spec: SessionSpec) -> tuple[AgentSession, None]:
        session = self._module.join(spec)
        if not hasattr(session, "act"):
            raise UsageError(
                f"join in {self._path} did not return a session. Return an object with an act method."
            )
        return _ValidatingSession(session, self._path), None


class _ValidatingSession:
    """Validates the user's actions and values, which a wire buffer would silently cast or broadcast."""

    def __init__(self, session: AgentSession, path: Path) -> None:
        self._session = session
        self._path = path
        self.reflect = getattr(session, "reflect", lambda: None)

    def act(self, batch: StepBatch) -> Decision:
        result = self._session.act(StepBatch(*map(np.array, batch)))  # copies, which the user may keep
        expected_shape = num_envs, action_count = batch.action_mask.shape
        if not isinstance(result, Decision):
            result = Decision(result, np.full(expected_shape, np.nan))  # type: ignore[arg-type]
        actions = np.asarray(result.actions)
        values = np.asarray(result.values, np.float32)
        has_integer_per_env = actions.shape == (num_envs,) and actions.dtype.kind in "iu"
        if not (has_integer_per_env and 0 <= actions.min() <= actions.max() < action_count):
            raise UsageError(
                f"act in {self._path} returned {np.array2string(actions.ravel(), threshold=8)}. "
                f"Return {num_envs} integers from 0 to {action_count - 1}, one per env."
            )
        if values.shape != expected_shape:
            raise UsageError(
                f"act in {self._path} returned values of shape {values.shape}, expected {expected_shape}."
            )
        return Decision(actions, values)
