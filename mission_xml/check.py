"""Validation of a mission, and of the engine's support for it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lxml import etree

from blockstep.errors import UsageError
from blockstep.mission_xml.diagnostics.client_defects import CRASHING_HANDLERS
from blockstep.mission_xml.diagnostics.contents import MissionContents
from blockstep.mission_xml.diagnostics.engine_support import create_problem, find_problems
from blockstep.mission_xml.diagnostics.pitfalls import find_master_only, find_pitfalls
from blockstep.mission_xml.dialects import NAMESPACE, Dialect
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.problems import MissionError, Problem
from blockstep.mission_xml.reader import MAX_PROBLEMS, parse_mission_node, read_source, read_tree
from blockstep.mission_xml.syntax.document import Node

_NOTE_SEVERITIES = ("warning", "cosmetic")


@dataclass(frozen=True, slots=True)
class CheckReport:
    """The result of `blockstep check`."""

    mission: Mission | None  # None if the XML is invalid
    problems: tuple[Problem, ...]  # most severe first; empty if the engine is exact
    notes: tuple[Problem, ...] = ()  # warnings and cosmetic differences
    dialects: tuple[Dialect, ...] = ()  # those that accept the mission, except a client that it would crash
    needs_master: bool = False  # valid for Malmo's master branch, but not for its last release

    @property
    def is_valid(self) -> bool:
        return self.mission is not None

    @property
    def engine_support(self) -> Literal["exact", "approximate", "unsupported"]:
        if not self.problems:
            return "exact"
        return "approximate" if self.problems[0].severity == "approximate" else "unsupported"


def check_file(path: str | os.PathLike[str]) -> CheckReport:
    """Check the mission file at `path`. Raise `UsageError` if it cannot be opened."""
    return check_source(read_source(path))


def check_source(source: bytes | str) -> CheckReport:
    """Check the mission XML in `source`. Invalid XML is reported, not raised."""
    try:
        root = parse_mission_node(source)
        parsed = read_tree(root)
        _validate_with_xsd(root)
    except MissionError as error:
        return CheckReport(None, error.problems)
    problems = find_problems(parsed.mission, parsed.nodes)
    dialects = parsed.dialects
    master_only = list(find_master_only(parsed.constraints)) if "malmo" in dialects else []
    notes = [problem for problem in problems if problem.severity in _NOTE_SEVERITIES]
    notes += (create_problem(node, "", diagnostic, dialects) for node, diagnostic in master_only)
    if dialects != ("minerl",) and any(map(parsed.mission.find, CRASHING_HANDLERS)):
        dialects = tuple(dialect for dialect in dialects if dialect != "minerl")
    return CheckReport(
        mission=parsed.mission,
        problems=tuple(problem for problem in problems if problem.severity not in _NOTE_SEVERITIES),
        notes=tuple(sorted(notes, key=lambda note: note.line or 0)),
        dialects=dialects,
        needs_master=bool(master_only),
    )


def find_warnings(mission: Mission) -> tuple[Problem, ...]:
    """Return the likely mistakes in a runnable `mission`, such as an agent that cannot move."""
    findings = find_pitfalls(MissionContents(mission, ()))
    return tuple(create_problem(None, element.tag, diagnostic, ()) for element, diagnostic in findings)


def require_supported(mission: Mission, file: str = "") -> tuple[Problem, ...]:
    """Return the engine's approximations of `mission`. Raise `MissionError` if it is unsupported.

    `file` is the file name for the error message.
    """
    problems = find_problems(mission, {})
    if unsupported := [problem for problem in problems if problem.severity == "unsupported"]:
        raise MissionError(*unsupported, file=file)
    return tuple(problem for problem in problems if problem.severity == "approximate")


def _validate_with_xsd(root: Node) -> None:
    """Validate `root` against the schema in MALMO_XSD_PATH, if that variable is set."""
    directory = os.environ.get("MALMO_XSD_PATH")
    if not directory:
        return
    try:
        schema = etree.XMLSchema(file=str(Path(directory, "Mission.xsd")))
    except etree.XMLSchemaParseError:
        raise UsageError(
            f"MALMO_XSD_PATH is {directory}, which has no usable Mission.xsd. "
            "Set it to Malmo's Schemas directory, or unset it."
        ) from None
    if not schema.validate(root):
        raise MissionError(
            *(
                Problem(error.line, "MALMO_XSD_PATH", error.message.replace(f"{{{NAMESPACE}}}", ""))
                for error in list(schema.error_log)[:MAX_PROBLEMS]
            )
        )
