"""Locating a Malmo or MineRL installation, and detecting its version."""

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from blockstep.errors import BlockstepError, UsageError

GameName = Literal["malmo", "minerl"]

LAUNCH_SCRIPT = "launchClient.sh"
SCRIPT_SUBDIRECTORIES = (
    *(".", "Minecraft", "MalmoPlatform/Minecraft"),  # Malmo
    *("MCP-Reborn", "minerl/MCP-Reborn", "Malmo/Minecraft", "minerl/Malmo/Minecraft"),  # MineRL
)
DOCS_HINT = "see docs/minecraft.md"


@dataclass(frozen=True, slots=True)
class Installation:
    """An installed game. Its launch script identifies the version, as version files are wrong or missing."""

    directory: Path  # contains LAUNCH_SCRIPT
    script: str  # the text of LAUNCH_SCRIPT
    game: GameName

    @property
    def jar_path(self) -> str | None:
        """The relative path of the jar that MineRL's script runs. None for Malmo, which runs Gradle."""
        match = re.search(r"build/libs/[\w.-]+\.jar", self.script)
        return match[0] if match else None

    @property
    def runs_gradle(self) -> bool:
        return self.game == "malmo" and (self.directory / "gradlew").is_file()

    @property
    def is_minerl_1(self) -> bool:
        return "mcprec" in self.script

    @property
    def supports_malmoenv(self) -> bool:
        return "-env" in self.script

    @property
    def name(self) -> str:
        if self.game == "malmo":
            return "Malmo 0.37" if self.supports_malmoenv else "Malmo 0.36"
        return "MineRL 1.0" if self.is_minerl_1 else "MineRL 0.4"

    def require_built(self) -> None:
        """Raise BlockstepError if the launch script runs a jar that does not exist."""
        if self.jar_path and not (self.directory / self.jar_path).is_file():
            raise BlockstepError(
                f"{self.name} in {self.directory} has not been built: {self.jar_path} is missing. "
                f"Build it with JDK 8 ({DOCS_HINT})."
            )


def find_installation(game: GameName | None, directory: Path | None) -> Installation:
    """Return the installation in or under `directory`, which defaults to the `minerl` package's directory.

    Raise UsageError if there is none, or if `game` is given and the installation is of the other game.
    """
    root = directory.expanduser().resolve() if directory else _find_package_directory(game)
    candidates = (root / subdirectory / LAUNCH_SCRIPT for subdirectory in SCRIPT_SUBDIRECTORIES)
    script_path = next(filter(Path.is_file, candidates), None)
    if script_path is None:
        raise UsageError(
            f"There is no {LAUNCH_SCRIPT} in {root} or in the subdirectories that Malmo and MineRL use. "
            f"Pass the game's directory as --dir ({DOCS_HINT})."
        )
    script = script_path.read_text(encoding="utf-8-sig", errors="replace")
    installation = Installation(script_path.parent, script, _detect_game(script) or game or "malmo")
    if game and installation.game != game:
        raise UsageError(
            f"{installation.directory} contains {installation.name}. "
            f"Start it with `blockstep launch {installation.game}`."
        )
    return installation


def _detect_game(script: str) -> GameName | None:
    if "build/libs/" in script:
        return "minerl"
    return "malmo" if "gradlew" in script else None


def _find_package_directory(game: GameName | None) -> Path:
    if game == "malmo":
        raise UsageError(f"Malmo needs --dir, the directory of its clone or release ({DOCS_HINT}).")
    spec = importlib.util.find_spec("minerl")  # importing it would take seconds and require gym
    if spec is None or spec.origin is None:
        raise UsageError(
            "The minerl package is not installed in this environment. Install it, or pass the directory of "
            f"another installation as --dir ({DOCS_HINT})."
        )
    return Path(spec.origin).parent
