"""`blockstep check`: validate a mission file."""

from pathlib import Path

from blockstep.launch.ui.output import print_result
from blockstep.mission_xml.check import CheckReport, check_file
from blockstep.mission_xml.dialects import DIALECT_TITLES
from blockstep.mission_xml.problems import Problem

_SUPPORT_MESSAGES = {
    "exact": "The engine runs it exactly.",
    "approximate": "The engine runs it approximately.",
    "unsupported": "The engine cannot run it.",
}


def main(file: Path, /, *, json: bool = False) -> int:
    """Validate a mission file, and report how well the engine supports it.

    The exit status is 1 if the file is invalid or the engine cannot run it.

    Parameters
    ----------
    file:
        A Mission or MissionInit XML file, for Malmo or MineRL.
    json:
        Print the result as one JSON object.
    """
    report = check_file(file)
    if json:
        print_result(_report_to_json(report), as_json=True)
    else:
        print(_format_report(report, str(file)))
    return int(report.engine_support == "unsupported")


def _report_to_json(report: CheckReport) -> dict[str, object]:
    def problem_to_json(problem: Problem) -> dict[str, object]:
        return {
            "line": problem.line,
            "element": problem.element,
            "severity": problem.severity,
            "message": problem.text,
            "clients": problem.clients or report.dialects,
        }

    return {
        "valid": report.is_valid,
        "engine": report.engine_support,
        "problems": [problem_to_json(problem) for problem in report.problems],
        "notes": [problem_to_json(note) for note in report.notes],
        "dialects": report.dialects,
        "needs_malmo_master": report.needs_master,
    }


def _format_report(report: CheckReport, file: str) -> str:
    lines = [
        f"{file}:{problem.line}: {problem.severity}: {problem.text}"
        for problem in report.problems + report.notes
    ]
    if not report.is_valid:
        return "\n".join([*lines, f"{file} is invalid."])
    titles = DIALECT_TITLES | {"malmo": "Malmo master"} if report.needs_master else DIALECT_TITLES
    clients = ", ".join(titles[dialect] for dialect in report.dialects)
    return "\n".join([*lines, f"{file} is valid for {clients}. {_SUPPORT_MESSAGES[report.engine_support]}"])
