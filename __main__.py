"""The entry point of both `blockstep` and `python -m blockstep`."""

import gc
import signal


def main() -> None:
    """Prepare the interpreter for a fast, interruptible import of the CLI, and run it."""
    # Imports create no garbage, and collections take a quarter of their time. `cli.main` enables them again.
    gc.disable()
    # There is nothing to clean up yet, so Ctrl-C can end the process without a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    from blockstep.launch import cli

    cli.main()


if __name__ == "__main__":
    main()
