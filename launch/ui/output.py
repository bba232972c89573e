"""Printing a command's result to stdout, and its errors to stderr."""

import json
import sys
from collections.abc import Mapping
from typing import Any


def print_result(result: Mapping[str, Any], as_json: bool) -> None:
    """Print `result` as one JSON object, or as one `key: value` line per entry."""
    if as_json:
        print(json.dumps(result))
        return
    for key, value in result.items():
        print(f"{key}: {value:.6g}" if isinstance(value, float) else f"{key}: {value}")


def print_error(message: object) -> None:
    """Print an error or a warning to stderr, prefixed with the program name."""
    print(f"blockstep: {message}", file=sys.stderr)
