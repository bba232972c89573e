"""Checks that a trained agent matches the task that it is asked to run."""

from collections.abc import Iterator
from contextlib import contextmanager

from blockstep.bridge.loop import create_session_spec
from blockstep.bridge.turns import EncodingMismatchError, SessionSpec
from blockstep.errors import UsageError
from blockstep.tasks.task import BaseTask


def require_compatible(task: BaseTask, spec: SessionSpec) -> None:
    """Raise UsageError unless a network trained on `task` can run the session `spec`.

    The session's task may differ from `task`, as long as its observation and action spaces are the same.
    """
    encoding = task.spec.encoding
    # A bridge may omit the encoding when it runs the mission that the agent was trained on.
    is_encoding_implied = spec.task.encoding is None and spec.task == task.spec
    if encoding and spec.task.xml and spec.task.encoding != encoding and not is_encoding_implied:
        raise EncodingMismatchError(
            f"The agent was trained on {task.spec}, and can run {spec.task.name} only with the state "
            "features and actions that it was trained with. Send its encoding in the hello message's task, "
            "or upgrade the bridge.",
            encoding,
        )
    expected_spaces = _describe_spaces(create_session_spec(task, spec.num_envs))
    if _describe_spaces(spec) != expected_spaces:
        raise UsageError(
            f"The agent was trained on {task.spec}, with {expected_spaces}; {spec.task} has "
            f"{_describe_spaces(spec)}. Pass the task that it was trained on, or train another agent."
        )


@contextmanager
def translate_shape_errors(task: BaseTask) -> Iterator[None]:
    """Raise UsageError if the weights loaded in the block do not fit `task`.

    This happens when a user edits a Python task after training on it.
    """
    try:
        yield
    except (ValueError, RuntimeError):  # what numpy and torch raise for mismatched shapes
        raise UsageError(
            f"The observations or actions of {task.spec} have changed since the agent was trained. "
            "Restore them, or train again."
        ) from None


def _describe_spaces(spec: SessionSpec) -> str:
    shape = "x".join(map(str, spec.observation_shape))
    return f"{shape} {spec.observation_dtype} inputs and {spec.actions} actions"
