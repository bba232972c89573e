"""Locating Java 8, the only version that Malmo and MineRL run on."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from blockstep.errors import BlockstepError

INSTALL_JAVA_HINT = "Install JDK 8 (`apt install openjdk-8-jdk`, or `conda install -c conda-forge openjdk=8`)"
JAVA_HOME_PATTERNS = ((Path("/usr/lib/jvm"), "*8*"), (Path("~/.sdkman/candidates/java"), "8*"))
VERSION_TIMEOUT_SECONDS = 60


@dataclass(frozen=True, slots=True)
class JavaRuntime:
    """An installed Java."""

    bin_directory: Path  # a JDK's bin, or a version manager's shims
    version: str

    def get_environment(self) -> dict[str, str]:
        """Return the variables that select this Java. Gradle uses JAVA_HOME if set, and MineRL uses PATH."""
        java_home = self.bin_directory.parent if self.bin_directory.name == "bin" else ""
        search_path = os.pathsep.join([str(self.bin_directory), *os.get_exec_path()])
        return {"JAVA_HOME": str(java_home), "PATH": search_path}


def find_java(java_home: Path | None = None, *, needs_compiler: bool = False) -> JavaRuntime:
    """Return the Java 8 in `java_home`, or else the first one in JAVA_HOME, PATH or JAVA_HOME_PATTERNS."""
    candidates = [java_home.expanduser().absolute() / "bin"] if java_home else _find_bin_directories()
    problems = []
    for bin_directory in candidates:
        executable = bin_directory / "java"
        version = _query_version(executable)
        if version is None:
            problems.append(f"{executable} does not run")
        elif not version.startswith("1.8"):
            problems.append(f"{executable} is Java {version}")
        elif needs_compiler and not (bin_directory / "javac").exists():
            problems.append(f"{bin_directory} has no javac, which Malmo's build needs")
        else:
            return JavaRuntime(bin_directory, version)
    raise BlockstepError(
        f"Minecraft needs Java 8, but {' and '.join(problems) or 'no Java was found'}. "
        f"{INSTALL_JAVA_HINT}, and set JAVA_HOME or --java to its directory."
    )


def _find_bin_directories() -> list[Path]:
    directories = []
    if java_home := os.environ.get("JAVA_HOME"):
        directories.append(Path(java_home, "bin").absolute())
    if executable := shutil.which("java"):
        directory = Path(executable).resolve().parent
        # JDK/jre/bin has no compiler, so prefer JDK/bin.
        jdk_directory = directory.parent.with_name("bin") if directory.parent.name == "jre" else directory
        directories.append(jdk_directory if jdk_directory.is_dir() else directory)
    for parent, pattern in JAVA_HOME_PATTERNS:
        directories += sorted(path.resolve() for path in parent.expanduser().glob(f"{pattern}/bin"))
    return list(dict.fromkeys(directories))


def _query_version(executable: Path) -> str | None:
    try:
        result = subprocess.run(
            [executable, "-version"], capture_output=True, timeout=VERSION_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = re.search(rb'version "([\w.+-]+)"', result.stderr + result.stdout)
    return match[1].decode() if match else None
