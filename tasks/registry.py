"""Construction of tasks, from a name that the user passed or from a stored spec."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from lxml import etree

from blockstep.errors import UsageError
from blockstep.mission_xml.problems import MissionError
from blockstep.mission_xml.reader import parse_mission_node, read_mission, read_source
from blockstep.mission_xml.success import UnknownEndingError
from blockstep.tasks.catalog import BUILT_IN_TASKS, GYM_PREFIX, MISSION_FILE_ENTRY
from blockstep.tasks.external.task import trust_gym_module
from blockstep.tasks.options import AnyTaskOptions, TaskOptions
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import BaseTask
from blockstep.tasks.user_modules import is_python_file, trust_task_file


def find_task(
    name: str, options: Mapping[str, Any] | None = None, trained_on: TaskSpec | None = None
) -> BaseTask:
    """Build the task that the user named, and trust any code that the name refers to.

    Args:
        name: A built-in task's name, `gym:ID`, or the path of a mission file or of a Python file.
        options: The task's options, by key.
        trained_on: The task on which the agent was trained. Its observation and action settings are the
            defaults for `options`.
    """
    parsed_options = AnyTaskOptions.from_dict(options or {})
    if name.lower().startswith(GYM_PREFIX):
        trust_gym_module(name)
        return build_task(TaskSpec(GYM_PREFIX + name[len(GYM_PREFIX) :], parsed_options))
    if is_python_file(name):
        trust_task_file(Path(name))
        return build_task(TaskSpec(Path(name).name, parsed_options))
    if trained_on:
        parsed_options = _inherit_interface_options(name, parsed_options, trained_on)
    if name.lower() in BUILT_IN_TASKS:
        return build_task(TaskSpec(name.lower(), parsed_options))

    path = Path(name)
    if path.suffix.lower() != ".xml" and not path.is_file():
        raise _create_unknown_task_error(name)
    try:
        xml = etree.tostring(parse_mission_node(read_source(path)), encoding="unicode", with_tail=False)
        return _build_mission_task(TaskSpec(path.name, parsed_options, xml), trained_on)
    except MissionError:
        read_mission(path)  # raises the same error, with the file's name and line number
        raise


def build_task(spec: TaskSpec) -> BaseTask:
    """Build the task for `spec`. The spec may be untrusted, so user code runs only if the user named it."""
    if spec.entry is None:
        raise _create_unknown_task_error(spec.name)
    task: BaseTask = resolve_name(f"{__package__}.{spec.entry.entry_point}")(spec)
    return task


def _inherit_interface_options(name: str, options: TaskOptions, trained_on: TaskSpec) -> TaskOptions:
    """Fill in the interface options of `trained_on`, unless `options` selects another observation type."""
    values = options.to_dict()
    trained_values = trained_on.options.to_dict()
    if values.get("observe") not in (None, trained_values.get("observe")):
        return options
    interface_keys = BUILT_IN_TASKS.get(name.lower(), MISSION_FILE_ENTRY).options_class.list_interface_keys()
    inherited = {key: value for key, value in trained_values.items() if key in interface_keys}
    return AnyTaskOptions.from_dict(inherited | values)


def _build_mission_task(spec: TaskSpec, trained_on: TaskSpec | None) -> BaseTask:
    """Build the task with the agent's encoding, and with its `success` if the mission has those endings."""
    if trained_on:
        spec = replace(spec, encoding=trained_on.encoding)
        trained_success = trained_on.options.to_dict().get("success")
        if trained_success and not spec.options.to_dict().get("success"):
            with suppress(UnknownEndingError):
                return build_task(spec.with_options(success=trained_success))
    return build_task(spec)


def _create_unknown_task_error(name: str) -> UsageError:
    suggestion = "".join(f" Did you mean {match}?" for match in get_close_matches(name, BUILT_IN_TASKS, n=1))
    return UsageError(
        f"There is no task {name!r}.{suggestion} "
        f"Pass {', '.join(BUILT_IN_TASKS)}, gym:ID, FILE.xml or FILE.py."
    )
