"""`blockstep launch`: start and supervise clients."""

import shlex
import shutil
import signal
import sys
from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter

from blockstep.launch.clients.options import ClientKind, LaunchOptions
from blockstep.launch.ui.output import print_result

DEFAULT_OPTIONS = LaunchOptions()


def main(
    client: ClientKind = "embedded",
    *,
    options: Annotated[LaunchOptions, Parameter(name="*")] = DEFAULT_OPTIONS,
    json: bool = False,
) -> None:
    """Start clients, wait until they are ready, and keep them running until Ctrl-C.

    Parameters
    ----------
    client:
        embedded serves blockstep's engine over Minecraft's protocols. malmo and minerl run the real game.
    json:
        Print one JSON object once the clients are ready.
    """
    from blockstep.launch.clients.pool import launch_clients

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` sets it to SIG_IGN
    with suppress(KeyboardInterrupt), launch_clients(client, options, _print_status) as clients:
        if json:
            directories = [str(directory) for directory in clients.directories]
            result = {
                "client": client,
                "urls": clients.urls,
                "folders": directories,
                "exposed": options.expose,
            }
            print_result(result, as_json=True)
        else:
            print(_format_ready_message(client, clients.builder.name, clients.urls, options))
        sys.stdout.flush()
        clients.wait()


def _format_ready_message(client: ClientKind, name: str, urls: list[str], options: LaunchOptions) -> str:
    lines = [f"{name} is ready at {', '.join(urls)}"]
    if client == "embedded":
        lines.append("This is blockstep's own engine, not Minecraft. For the game, see docs/minecraft.md.")
    if options.expose:
        lines.append("Anyone who can reach this machine can control it (--expose).")
    if client == "malmo" and options.env:
        lines.append("This socket is for the malmoenv package. To use blockstep's drivers, remove --env.")
    elif client == "embedded":
        client_options = " ".join(f"--client {url}" for url in urls)
        lines.append(f"Next, in another terminal:\n  {_get_program_command()} run dungeon {client_options}")
    else:
        lines.append(f"Next, in another terminal:\n  {_get_program_command()} doctor --client {urls[0]}")
    return "\n".join([*lines, "Press Ctrl-C to stop."])


def _get_program_command() -> str:
    """Return the shell command that runs blockstep. Under `make`, the virtualenv is not on PATH."""
    if shutil.which("blockstep"):
        return "blockstep"
    return shlex.quote(sys.argv[0]) if sys.argv[0].endswith("blockstep") else f"{sys.executable} -m blockstep"


def _print_status(message: str) -> None:
    with suppress(OSError):  # a closed terminal must not prevent a client's restart
        print(message, file=sys.stderr, flush=True)
