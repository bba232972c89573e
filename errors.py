"""The exceptions that the CLI reports as a one-line message. Each message states the cause and the fix."""


class BlockstepError(Exception):
    """A check or a run failed."""

    exit_status = 1


class UsageError(BlockstepError, ValueError):
    """An argument, option or input file is invalid."""

    exit_status = 2
