"""The command lines that build and start each kind of client."""

import os
import sys
from abc import ABC, abstractmethod
from pathlib import Path

from blockstep.errors import UsageError
from blockstep.launch.clients.display import create_gl_environment, require_display, wrap_in_xvfb
from blockstep.launch.clients.game_directory import GAME_SUBDIRECTORY, copy_game
from blockstep.launch.clients.install import LAUNCH_SCRIPT, GameName, find_installation
from blockstep.launch.clients.java import find_java
from blockstep.launch.clients.network.ports import LOOPBACK
from blockstep.launch.clients.options import ClientKind, LaunchOptions
from blockstep.launch.clients.process import ProcessCommand

BUILD_MARKER = "built"  # a file that is created after a successful Gradle build


class CommandBuilder(ABC):
    """Creates the commands for one kind of client. The constructor checks the client's requirements."""

    name: str
    uses_malmoenv: bool  # the MalmoEnv protocol, rather than AgentHost's
    is_confined = False  # runs in a private network namespace
    ready_line = ""  # the client is not ready until it has logged this text
    needs_start_lock = False  # only one client may build or start at a time

    def prepare_directory(self, client_directory: Path) -> ProcessCommand | None:
        """Populate `client_directory`, and return the build command if a build is needed.

        The build needs network access, and does not start the game.
        """
        return None

    @abstractmethod
    def create_start_command(self, client_directory: Path, port: int) -> ProcessCommand:
        """Return the command that runs a client listening on `port`."""


class EmbeddedCommandBuilder(CommandBuilder):
    """The commands for the embedded client, which serves blockstep's engine over Minecraft's protocols."""

    name = "The embedded client"

    def __init__(self, options: LaunchOptions) -> None:
        if options.dir or options.java:
            raise UsageError(
                "--dir and --java apply only to a real client. "
                "Run `blockstep launch malmo` or `blockstep launch minerl`."
            )
        self.uses_malmoenv = options.env
        self._host = "0.0.0.0" if options.expose else LOOPBACK

    def create_start_command(self, client_directory: Path, port: int) -> ProcessCommand:
        protocol = "malmoenv" if self.uses_malmoenv else "agenthost"
        arguments = [sys.executable, "-P", "-m", f"{__package__}.embedded", protocol, self._host, str(port)]
        return ProcessCommand(arguments, Path.cwd())


class MinecraftCommandBuilder(CommandBuilder):
    """The commands for a real Malmo or MineRL client under Xvfb."""

    ready_line = "CLIENT enter state: DORMANT"

    def __init__(self, game: GameName, options: LaunchOptions) -> None:
        self._installation = installation = find_installation(game, options.dir)
        self.name = installation.name
        self.uses_malmoenv = options.env or game == "minerl"
        self.is_confined = not options.expose
        self.needs_start_lock = installation.runs_gradle  # ForgeGradle writes to a shared cache without locks
        if game == "malmo" and options.env and not installation.supports_malmoenv:
            raise UsageError(f"{self.name} has no MalmoEnv socket. Remove --env, or use Malmo 0.37.")
        output_directory = options.get_output_directory()
        if len(str(output_directory).split()) > 1:
            raise UsageError(
                f"The output directory {output_directory} contains whitespace, which the games' launch "
                "scripts do not support. Pass a different --out."
            )
        installation.require_built()
        self._java = find_java(options.java, needs_compiler=installation.runs_gradle)
        require_display(needs_xrandr=not installation.is_minerl_1)

    def prepare_directory(self, client_directory: Path) -> ProcessCommand | None:
        game_directory = copy_game(self._installation, client_directory)
        if not self._installation.runs_gradle or (game_directory / BUILD_MARKER).exists():
            return None
        build_script = f"./gradlew setupDecompWorkspace build && touch {BUILD_MARKER}"
        return ProcessCommand(["sh", "-c", build_script], game_directory, self._create_environment())

    def create_start_command(self, client_directory: Path, port: int) -> ProcessCommand:
        game_directory = client_directory / GAME_SUBDIRECTORY
        arguments = ["bash", str(game_directory / LAUNCH_SCRIPT), "-port", str(port)]
        if self.uses_malmoenv:
            arguments.append("-env")
        if self._installation.game == "minerl":
            arguments += ["-runDir", str(game_directory / "run")]
        environment = self._create_environment()
        if self.is_confined:
            environment["BLOCKSTEP_GRADLE_FLAGS"] = "--offline"
        return ProcessCommand(wrap_in_xvfb(arguments, client_directory), client_directory, environment)

    def _create_environment(self) -> dict[str, str]:
        return {
            **create_gl_environment(),
            **self._java.get_environment(),
            # A Gradle daemon would run the game outside the launcher's process tree.
            "GRADLE_OPTS": f"{os.environ.get('GRADLE_OPTS', '')} -Dorg.gradle.daemon=false",
            "MINERL_HEADLESS": "0",  # otherwise MineRL 0.4 starts a second, smaller Xvfb
            "MINERL_FORCE_BUILD": "0",
        }


def create_command_builder(kind: ClientKind, options: LaunchOptions) -> CommandBuilder:
    """Return the builder for `kind`. Raise BlockstepError if this machine cannot run that client."""
    return EmbeddedCommandBuilder(options) if kind == "embedded" else MinecraftCommandBuilder(kind, options)
