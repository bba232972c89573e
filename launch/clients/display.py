"""The virtual X display (Xvfb) that a real client renders to."""

import os
import shutil
from pathlib import Path

from blockstep.errors import BlockstepError

SCREEN_GEOMETRY = "1400x900x24"
APT_PACKAGES = {"xvfb-run": "xvfb", "Xvfb": "xvfb", "xauth": "xauth", "xrandr": "x11-xserver-utils"}


def require_display(*, needs_xrandr: bool) -> None:
    """Raise BlockstepError if an X program is missing. Minecraft 1.11.2 lists display modes with `xrandr`."""
    required_programs = [program for program in APT_PACKAGES if needs_xrandr or program != "xrandr"]
    if missing_programs := [program for program in required_programs if not shutil.which(program)]:
        packages = " ".join(dict.fromkeys(APT_PACKAGES[program] for program in missing_programs))
        raise BlockstepError(
            f"A real client needs {', '.join(missing_programs)} on PATH. Run `apt install {packages}`."
        )


def create_gl_environment() -> dict[str, str]:
    """Return `os.environ` with Mesa's software renderer as the default. NVIDIA's GLX fails under Xvfb."""
    return {"LIBGL_ALWAYS_SOFTWARE": "1", "__GLX_VENDOR_LIBRARY_NAME": "mesa", **os.environ}


def wrap_in_xvfb(arguments: list[str], working_directory: Path) -> list[str]:
    """Return a command that runs `arguments` on a new display. It must run in `working_directory`."""
    return [
        "xvfb-run",
        "--auto-servernum",
        f"--server-args=-screen 0 {SCREEN_GEOMETRY} -noreset",
        # Relative, because xvfb-run splits paths at spaces. Its default file would leak if it is killed.
        "--auth-file=Xauthority",
        "--error-file=xvfb.log",
        *["env", f"XAUTHORITY={working_directory / 'Xauthority'}", *arguments],
    ]
