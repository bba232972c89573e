"""The checks that `blockstep doctor` runs on this machine and on log files."""

import importlib.metadata
import platform
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from blockstep.errors import BlockstepError, UsageError
from blockstep.launch.clients.diagnostics.log_monitor import LogMonitor
from blockstep.launch.clients.diagnostics.log_signatures import match_log_file
from blockstep.launch.clients.display import (
    SCREEN_GEOMETRY,
    create_gl_environment,
    require_display,
    wrap_in_xvfb,
)
from blockstep.launch.clients.install import find_installation
from blockstep.launch.clients.java import find_java
from blockstep.launch.clients.network.namespace import create_private_network
from blockstep.launch.clients.process import LoggedProcess, ProcessCommand

GLXINFO_TIMEOUT_SECONDS = 60
REPORTED_LIBRARIES = ("numpy", "numba", "gymnasium", "torch")

CheckStatus = Literal["ok", "note", "failed"]  # "note" is informational, and does not affect the exit status


@dataclass(frozen=True, slots=True)
class CheckResult:
    """One line of the `doctor` report."""

    name: str
    status: CheckStatus
    detail: str

    def to_json(self) -> dict[str, str]:
        return {"name": self.name, "status": self.status, "detail": self.detail}


def check_machine(game_directory: Path | None, java_home: Path | None) -> Iterator[CheckResult]:
    """Check the requirements of the engine and of real Minecraft.

    A missing requirement of real Minecraft is a failure only if `game_directory` or `java_home` is given.
    """
    installation = find_installation(None, game_directory) if game_directory else None
    missing_status: CheckStatus = "failed" if game_directory or java_home else "note"

    def check_java() -> str:
        java = find_java(java_home, needs_compiler=bool(installation and installation.runs_gradle))
        return f"{java.version} in {java.bin_directory}"

    def check_xvfb() -> str:
        require_display(needs_xrandr=not (installation and installation.is_minerl_1))
        return str(shutil.which("xvfb-run"))

    yield _run_check("engine", _check_engine, "failed")
    yield _run_check("java", check_java, missing_status)
    xvfb_result = _run_check("xvfb", check_xvfb, missing_status)
    yield xvfb_result
    if xvfb_result.status == "ok" and shutil.which("glxinfo"):
        yield _run_check("gl", _check_opengl, missing_status)
    else:
        yield CheckResult("gl", "note", "Not checked: it needs Xvfb and glxinfo (`apt install mesa-utils`).")
    yield _run_check("confinement", _check_confinement, "note")  # --expose does not need it
    yield _run_check("game", lambda: _check_game(game_directory), "failed" if game_directory else "note")


def check_log(path: Path) -> list[CheckResult]:
    """Search the log `path`, or the newest log in the directory `path`, for known failures."""
    if path.is_dir():
        path = max(path.glob("*.log"), key=lambda log_path: log_path.stat().st_mtime, default=path)
    try:
        line_numbers = match_log_file(path)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path} ({reason}). Pass a client log or a build log.") from None
    results = [
        CheckResult("log", "failed", f"{path}:{line_number}: {signature}")
        for signature, line_number in line_numbers.items()
    ]
    return results or [CheckResult("log", "note", f"{path} contains no known failure.")]


def _run_check(name: str, check: Callable[[], str], error_status: CheckStatus) -> CheckResult:
    """Run `check`, which returns a detail message on success and raises BlockstepError on failure."""
    try:
        return CheckResult(name, "ok", check())
    except BlockstepError as error:
        return CheckResult(name, error_status, str(error))


def _check_engine() -> str:
    try:
        importlib.import_module("numba")  # fails if the numpy version is incompatible
        versions = [f"{name} {importlib.metadata.version(name)}" for name in REPORTED_LIBRARIES]
    except ImportError as error:
        raise BlockstepError(f"{error}. Reinstall blockstep in a new environment.") from None
    return f"Python {platform.python_version()}, {', '.join(versions)}"


def _check_opengl() -> str:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        command = ProcessCommand(
            wrap_in_xvfb(["glxinfo", "-B"], directory), directory, create_gl_environment()
        )
        with LoggedProcess(command, directory) as process:
            process.wait(GLXINFO_TIMEOUT_SECONDS)
            monitor = LogMonitor(process)
            monitor.poll()
        output = process.log_path.read_text(errors="replace")
    renderer_and_version = re.findall(r"OpenGL (?:renderer|version) string: (.*)", output)
    if not renderer_and_version:
        cause = monitor.get_likely_cause() or f"glxinfo failed under Xvfb: {monitor.last_line!r}"
        raise BlockstepError(str(cause))
    return f"{', OpenGL '.join(renderer_and_version)}, at {SCREEN_GEOMETRY}"


def _check_confinement() -> str:
    create_private_network().close()
    return "Real clients can run in a private network namespace."


def _check_game(game_directory: Path | None) -> str:
    try:
        installation = find_installation(None, game_directory)
    except UsageError:
        raise BlockstepError(
            "The minerl package is not installed. Pass --dir to check a Malmo or MineRL directory."
        ) from None
    installation.require_built()
    return f"{installation.name} in {installation.directory}"
