"""The subcommands of `blockstep`, one per module. Each `main` docstring is its `--help` text."""
