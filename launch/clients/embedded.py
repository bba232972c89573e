"""The entry point of an embedded client process. Its arguments are `agenthost|malmoenv HOST PORT`."""

import logging
import sys

from blockstep.bridge.clients import EMBEDDED
from blockstep.emulator.malmo.server import run_server as run_agenthost_server
from blockstep.emulator.minerl.server import run_server as run_malmoenv_server
from blockstep.errors import BlockstepError
from blockstep.launch.clients.diagnostics.client_test import check_client


def main(protocol: str, host: str, port: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    check_client(EMBEDDED)  # compile the engine now, so that a driver's first request does not time out
    run_server = run_malmoenv_server if protocol == "malmoenv" else run_agenthost_server
    run_server(host, int(port), lambda bound_port: logging.info("Listening on %s:%d", host, bound_port))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except BlockstepError as error:
        sys.exit(str(error))
