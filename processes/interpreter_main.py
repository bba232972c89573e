"""The script that an ExternalInterpreter runs: `interpreter_main.py REPLY_FD`, with a JSON request on stdin.

It imports the blockstep package that contains it, so the interpreter needs only REQUIRED_PACKAGES.
"""

import json
import os
import signal
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

MIN_PYTHON_VERSION = (3, 11)
REQUIRED_PACKAGES = {  # by import name
    "gymnasium": "gymnasium",
    "isal": "isal",
    "lxml": "lxml",
    "msgpack": "msgpack",
    "numpy": "numpy",
    "orjson": "orjson",
    "PIL": "pillow",
    "zmq": "pyzmq",
}
USAGE_EXIT_STATUS = 2  # UsageError.exit_status, which cannot be imported yet


def main(reply_fd: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides the order of the shutdown
    request = json.loads(sys.stdin.readline())
    del sys.path[0]  # the modules in this directory would shadow libraries of the same names
    if error_message := _check_requirements():
        status, reply = USAGE_EXIT_STATUS, {"error": error_message}
    else:
        _import_blockstep()
        status, reply = _call_function(request)
    with os.fdopen(int(reply_fd), "w") as file:
        json.dump(reply, file)
    return status


# The annotations below are quoted, so that an interpreter that is too old can still report that.
def _check_requirements() -> "str | None":
    """Return an error message if this interpreter cannot run a bridge."""
    if sys.version_info < MIN_PYTHON_VERSION:
        return f"{sys.executable} is older than 3.11. Pass a newer interpreter to --python."
    if missing := " ".join(package for module, package in REQUIRED_PACKAGES.items() if not find_spec(module)):
        return f"Packages that a bridge needs are missing. Run: {sys.executable} -m pip install {missing}"
    return None


def _import_blockstep() -> None:
    spec = spec_from_file_location("blockstep", Path(__file__).parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = package = module_from_spec(spec)
    spec.loader.exec_module(package)


def _call_function(request: "dict[str, Any]") -> "tuple[int, dict[str, Any]]":
    """Return the exit status and the reply."""
    from blockstep.errors import BlockstepError
    from blockstep.processes.parent_monitor import start_parent_monitor
    from blockstep.utils.logs import log_to_stderr
    from blockstep.utils.signals import exit_on_sigterm

    log_to_stderr()
    start_parent_monitor(sys.stdin.fileno())
    function = getattr(import_module(request["module"]), request["function"])
    try:
        with exit_on_sigterm():
            return 0, {"result": function(*request["arguments"])}
        return 0, {}  # ended by SIGTERM
    except (BlockstepError, OSError) as error:
        return getattr(error, "exit_status", BlockstepError.exit_status), {"error": str(error)}


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
