"""Creates clients from their URLs."""

from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

from blockstep.errors import UsageError

if TYPE_CHECKING:
    from blockstep.tasks.client import Client

EMBEDDED = "embedded"
DEFAULT_PORTS = {"malmo": 10000, "minerl": 9000}
QUERY_OPTIONS = {"malmo": ("timeout",), "minerl": ("timeout", "version")}
MAX_TIMEOUT_SECONDS = 10**5
START_TIMEOUT_FACTOR = 4  # the timeout for starting a mission, as a multiple of the step timeout


def create_client(url: str) -> "Client":
    """Return a client for `embedded`, `malmo://HOST:PORT` or `minerl://HOST:PORT`. Imports are lazy."""
    if url == EMBEDDED:
        from blockstep.bridge.embedded import EmbeddedClient

        return EmbeddedClient()
    scheme, host, port = parse_client_url(url)
    options = dict(parse_qsl(urlsplit(url).query))
    if unknown_options := options.keys() - QUERY_OPTIONS[scheme]:
        raise UsageError(
            f"{url} has no option {min(unknown_options)!r}. It accepts {' and '.join(QUERY_OPTIONS[scheme])}."
        )
    timeouts = _parse_timeouts(url, options["timeout"]) if "timeout" in options else {}
    if scheme == "malmo":
        from blockstep.bridge.drivers.malmo.driver import MalmoClient

        return MalmoClient(host, port, **timeouts)
    from blockstep.bridge.drivers.minerl.driver import MineRLClient

    return MineRLClient(host, port, options.get("version"), **timeouts)


def parse_client_url(url: str) -> tuple[str, str, int]:
    """Return the scheme, the host and the port of a client's URL."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.scheme in DEFAULT_PORTS:
            return parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme]
    raise UsageError(
        f"{url!r} is not a client URL. Pass {EMBEDDED}, malmo://HOST:PORT or minerl://HOST:PORT."
    )


def _parse_timeouts(url: str, text: str) -> dict[str, float]:
    """Return a driver's keyword arguments for the `timeout` option `text`."""
    with suppress(ValueError):
        if 0 < (seconds := float(text)) < MAX_TIMEOUT_SECONDS:
            return {"timeout": seconds, "start_timeout": START_TIMEOUT_FACTOR * seconds}
    raise UsageError(f"{url} has an invalid timeout. Pass a number of seconds, as in ?timeout=60.")
