"""The `blockstep` command. Each subcommand's module is imported lazily, to keep start-up fast."""

import atexit
import gc
import signal
import sys
from importlib import import_module
from io import TextIOWrapper

from cyclopts import App, CycloptsError, Parameter

from blockstep.errors import BlockstepError, UsageError
from blockstep.launch.ui.help import render_help_panel
from blockstep.launch.ui.output import print_error
from blockstep.utils.logs import log_to_stderr
from blockstep.utils.signals import redeliver_interrupt

COMMAND_SUMMARIES = {
    "mission": "Print a task's mission XML.",
    "check": "Validate a mission file, and report how well the engine supports it.",
    "launch": "Start and supervise Minecraft clients.",
    "doctor": "Diagnose this machine, a log file or a running client.",
    "train": "Train an agent.",
    "eval": "Evaluate an agent on seeds that were not used in training.",
    "serve": "Serve a trained agent's actions to bridges.",
    "keys": "Generate keys for agent servers and bridges on different machines.",
    "run": "Run episodes with an agent, and optionally record them.",
    "replay": "Replay recordings, and optionally verify them.",
    "csv": "Export recordings as CSV.",
    "plot": "Plot learning curves or an episode's mini-map.",
    "play": "Play a task with the keyboard.",
    "script": "Run an unmodified MalmoPython script.",
    "experiment": "Reproduce an experiment from a paper.",
}

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

app = App(
    name="blockstep",
    help="Reinforcement learning in Minecraft, in lock-step.",
    help_format="plaintext",
    help_formatter=render_help_panel,
    default_parameter=Parameter(negative=()),
    result_action="return_int_as_exit_code_else_zero",
)
for index, (name, summary) in enumerate(COMMAND_SUMMARIES.items()):
    app.command(f"blockstep.launch.commands.{name}:main", name=name, help=summary, sort_key=index)


def main() -> None:
    """Run the command in `sys.argv`, and convert its result or exception to an exit status."""
    log_to_stderr()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # print non-UTF-8 file names as raw bytes
    # Import the subcommand now, while `__main__` has SIGINT at its default action and the collector disabled.
    if len(sys.argv) > 1 and sys.argv[1] in COMMAND_SUMMARIES:
        import_module(f"blockstep.launch.commands.{sys.argv[1]}")
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)  # skip the collections at exit, which take a second with torch loaded
    sys.unraisablehook = redeliver_interrupt
    try:
        sys.exit(_run_app())
    except CycloptsError as error:
        _exit_with_error(error, UsageError.exit_status)
    except BlockstepError as error:
        _exit_with_error(error, error.exit_status)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        sys.stdout = sys.stderr  # avoid a second BrokenPipeError when stdout is flushed at exit
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        _exit_with_error(error, BlockstepError.exit_status)


def _run_app() -> int:
    """Run `app` with `STOP_SIGNALS` raising KeyboardInterrupt, so that cleanup code runs."""
    interrupted = False

    def raise_interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    old_handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        for number in STOP_SIGNALS:
            if old_handlers[number] is not signal.SIG_IGN:  # a shell's background job ignores SIGINT
                signal.signal(number, raise_interrupt)
        return int(app(exit_on_error=False, print_error=False))
    except Exception as error:
        if interrupted and not isinstance(error, BlockstepError | OSError):
            raise KeyboardInterrupt from None  # some libraries wrap the interrupt in another error
        raise
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)


def _exit_with_error(error: Exception, status: int) -> None:
    print_error(error)
    sys.exit(status)
