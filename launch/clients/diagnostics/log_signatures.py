"""Log patterns that identify known failures of Malmo and MineRL, each with its cause and fix."""

import gzip
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from blockstep.launch.clients.java import INSTALL_JAVA_HINT


@dataclass(frozen=True, slots=True)
class FailureSignature:
    """A known failure, identified by a log line that matches the regular expression `pattern`.

    `severity` is "permanent" if a restart cannot help, "fatal" if the client must be restarted even though
    its process is still running, and "recoverable" if the client may keep working.
    """

    pattern: str
    cause: str
    fix: str
    severity: Literal["permanent", "fatal", "recoverable"] = "permanent"

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"


# Causes precede their consequences, because the first matching signature is the one reported.
SIGNATURES = (
    FailureSignature(
        r"Unsupported class file major version|java.util.jar.Pack200|Could not determine java version from"
        r"|UnsupportedClassVersionError|cannot be cast to (class )?(java.base/)?java.net.URLClassLoader",
        "The Java in use is not Java 8.",
        f"{INSTALL_JAVA_HINT}, and point both JAVA_HOME and PATH at it.",
    ),
    FailureSignature(
        r"Could not find tools.jar|Cannot find System Java Compiler|JAVA_HOME is (not set|set to an invalid)",
        "Gradle found no Java compiler.",
        f"{INSTALL_JAVA_HINT}, and point JAVA_HOME at it.",
    ),
    FailureSignature(
        r"No space left on device",
        "The disk is full.",
        "Free some space, or move the clients' directories with --out.",
    ),
    FailureSignature(
        r"'extras_require' must be a dictionary",
        "MineRL 0.4 needs gym 0.19, which current setuptools cannot build.",
        "First run `pip install pip==23.0.1 setuptools==65.5.0 wheel==0.38.4`.",
    ),
    FailureSignature(
        r"Could not (find|resolve) com.github.SpongePowered:MixinGradle",
        "The MixinGradle build that MineRL 0.4 depends on is no longer published.",
        "Point build.gradle at a local copy, as docs/minecraft.md shows.",
    ),
    FailureSignature(
        r"version.properties file is missing",
        "The mod's version file was never written.",
        "Put `malmomod.version=0.37.0` (your version) in Minecraft/src/main/resources/version.properties.",
    ),
    FailureSignature(
        r"No cached version .{0,300}offline mode",
        "A dependency is missing from Gradle's cache, and a confined client has no network.",
        "Delete the client's `game` directory, so that the next launch builds with the network again.",
    ),
    FailureSignature(
        r"PKIX path building failed|Could not resolve net.minecraftforge.gradle:ForgeGradle",
        "ForgeGradle could not be downloaded, usually because of an old JDK's certificates.",
        "Use a recent JDK 8, and https://maven.minecraftforge.net/ as the repository in build.gradle.",
    ),
    FailureSignature(
        r"Could not (GET|HEAD) .{0,20}jcenter",
        "The retired JCenter repository did not answer.",
        "Check your proxy, and replace jcenter() with mavenCentral() in build.gradle.",
    ),
    FailureSignature(
        r"Error downloading asset|HTTP response code: 400",
        "This ForgeGradle fetches Minecraft's assets over http, which is now refused.",
        "Use a ForgeGradle fork that uses https, as docs/minecraft.md shows.",
        "recoverable",  # some builds continue without the assets
    ),
    FailureSignature(
        r"UnknownHostException: services.gradle.org|> Could not (GET|HEAD) 'http",
        "The build could not reach the internet.",
        "Build once on a machine that can, or configure a proxy in ~/.gradle/gradle.properties.",
    ),
    FailureSignature(
        r"schemas.index \(No such file or directory\)",
        "build.gradle has a relative path that fails on this system.",
        "Replace it with `new File(projectDir, 'src/main/resources/schemas.index')`.",
    ),
    FailureSignature(
        r"hunks? ignored|File to patch:",
        "MineRL 1.0's decompile step failed, so there was nothing to patch.",
        "Look for the first error above this line; scripts checked out with CRLF are a common one.",
    ),
    FailureSignature(
        r"'downloadAssets'\]' returned non-zero",
        "Gradle failed to download Minecraft's assets.",
        "Try again; if it recurs, clear ~/.gradle/caches.",
    ),
    FailureSignature(
        r"Unable to access jarfile",
        "MineRL's jar was never built.",
        "Reinstall it with JDK 8 and without READTHEDOCS set.",
    ),
    FailureSignature(
        r"Xvfb failed to start",
        "The virtual display did not start.",
        "Read xvfb.log in the client's directory, and check that /tmp/.X11-unix is writable.",
    ),
    FailureSignature(
        r"LinuxDisplay.getAvailableDisplayModes|org.lwjgl.opengl.Display.<clinit>",
        "Minecraft found no display, or no xrandr to list its modes.",
        "Run `apt install xvfb x11-xserver-utils`, and start it with `blockstep launch`.",
    ),
    FailureSignature(
        r"Could not choose GLX13 config|No OpenGL context found|GLXBadContextTag|Could not init GLX"
        r"|couldn't find RGB GLX visual",
        "The display has no working OpenGL: Mesa is missing, or NVIDIA's libraries clash with Xvfb.",
        "Run `apt install libgl1 libglx-mesa0 libgl1-mesa-dri`, and start it with `blockstep launch`.",
    ),
    FailureSignature(
        r"GLFW.{0,100}(main thread|first thread)|XstartOnFirstThread",
        "On macOS, MineRL 1.0 must open its window from the first thread.",
        "Use LWJGL 3.3.1 in build.gradle, and add -XstartOnFirstThread in launchClient.sh.",
    ),
    FailureSignature(
        r"Failed to initialize GLFW",
        "Minecraft found no display.",
        "Run `apt install xvfb`, and start it with `blockstep launch`.",
    ),
    FailureSignature(
        r"MalmoEnvServer exist on|NO MISSION CONTROL SOCKET CREATED|RuntimeException: java.net.BindException",
        "The client's port is in use.",
        "Stop the program that uses it, or choose another with --port.",
        "fatal",
    ),
    FailureSignature(
        r"java.lang.OutOfMemoryError|Worker-Main-\d+ died",
        "Java ran out of memory; Minecraft leaks memory over many episodes.",
        "Restart it. If that happens too often, increase -Xmx in build.gradle or launchClient.sh.",
        "fatal",
    ),
    FailureSignature(
        r"enter state: ERROR_TIMED_OUT_WAITING_FOR_EPISODE_PAUSE",
        "The mod's state machine is stuck.",
        "Restart the client.",
        "fatal",
    ),
    FailureSignature(
        r"(JAXB|SAX) exception:",
        "The client rejected a mission's XML.",
        "Run `blockstep check` on the mission file.",
        "recoverable",
    ),
    FailureSignature(
        r"NumberFormatException: For input string",
        "The client was sent a command that it cannot parse, such as `place none` on MineRL 1.0.",
        "Send MineRL 1.0 only key presses and camera moves.",
        "recoverable",
    ),
    FailureSignature(
        r"socket.timeout: timed out",
        "MineRL's Python client timed out. The game leaks memory and stalls over many episodes.",
        "Restart the game; `blockstep launch` does that automatically.",
        "recoverable",
    ),
    FailureSignature(
        r"a bytes-like object is required, not 'NoneType'",
        "The game closed its connection to MineRL's Python client.",
        "The cause is in the game's log. Pass that log to `blockstep doctor`.",
        "recoverable",
    ),
    FailureSignature(
        r"Game crashed! Crash report",
        "Minecraft crashed.",
        "Read the crash report that this line names.",
        "fatal",
    ),
)
_ANY_SIGNATURE_PATTERN = re.compile("|".join(signature.pattern for signature in SIGNATURES))


def match_signatures(lines: Iterable[str]) -> dict[FailureSignature, int]:
    """Return the first matching line number of each signature in `lines`, in the order of SIGNATURES."""
    line_numbers: dict[FailureSignature, int] = {}
    for line_number, line in enumerate(lines, 1):
        if _ANY_SIGNATURE_PATTERN.search(line):
            for signature in SIGNATURES:
                if re.search(signature.pattern, line):
                    line_numbers.setdefault(signature, line_number)
    return {signature: line_numbers[signature] for signature in SIGNATURES if signature in line_numbers}


def match_log_file(path: Path) -> dict[FailureSignature, int]:
    """Apply `match_signatures` to the log `path`, which may be gzip-compressed."""
    # The patterns are ASCII, so they match in any encoding once UTF-16's zero bytes are removed.
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
        return match_signatures(line.replace(b"\0", b"").decode("latin-1") for line in lines)
