"""A fake Minecraft process for launcher tests. It opens the display, logs like the mod, and injects faults.

FAKE_GAME_BEHAVIOURS holds one `BEHAVIOUR[:LOG_LINE]` per start, separated by `|`; the last one repeats.
Each start appends a JSON record to the file FAKE_GAME_START_LOG. The behaviours are:

- ready: answer health probes.
- engine: serve the full protocol with the embedded engine.
- ignore_sigterm: like ready, but ignore SIGTERM and start a daemon in another session, as Gradle may.
- crash: exit with status 1.
- no_listener: log the ready line, but never open the port.
- hang: do nothing.
"""

import json
import os
import re
import signal
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

ARGUMENTS = sys.argv[1:]
PORT = int(ARGUMENTS[ARGUMENTS.index("-port") + 1])
USES_MALMOENV = "-env" in ARGUMENTS
NETWORK_NAMESPACE = str(Path("/proc/self/ns/net").readlink())
# Like the game, bind every interface, but only inside a namespace created by a test or the launcher.
HOST = "127.0.0.1" if os.environ["FAKE_GAME_HOST_NAMESPACE"] == NETWORK_NAMESPACE else "0.0.0.0"


class ProbeHandler(socketserver.StreamRequestHandler):
    """A handler that answers only health probes, like a game whose main thread has frozen."""

    def handle(self):
        if not USES_MALMOENV:
            if self.rfile.readline().startswith(b"MALMO_FIND_SERVER"):
                self.send_reply(b"MALMONOSERVER")
            return
        while request := self.rfile.read(int.from_bytes(self.rfile.read(4))):
            if request.startswith(b"<Echo"):
                self.send_reply(b"<Echo>%b</Echo>" % request)
            elif request.startswith(b"<Log"):
                print(request[4:].decode(), flush=True)
            elif request.startswith(b"<Peek"):
                threading.Event().wait()

    def send_reply(self, message):
        self.wfile.write(len(message).to_bytes(4) + message)


def record_start():
    """Append this start to the start log, and return the number of starts on `PORT`."""
    screen = subprocess.run(["xdpyinfo"], capture_output=True, text=True, check=True).stdout
    size, depth = re.search(r"dimensions: +(\w+).*?depth of root window: +(\d+)", screen, re.S).groups()
    java = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    start = {"pid": os.getpid(), "port": PORT, "arguments": ARGUMENTS, "directory": str(Path.cwd())}
    start |= {"display": os.environ["DISPLAY"], "screen": f"{size}x{depth}", "java": java}
    start |= {"network": NETWORK_NAMESPACE, "user": os.getuid()}
    start_log = Path(os.environ["FAKE_GAME_START_LOG"])
    with start_log.open("a") as file:
        file.write(json.dumps(start) + "\n")
    return start_log.read_text().count(f'"port": {PORT},')


def log_ready(*_):
    print("[12:00:00] [Client thread/INFO] [STDOUT]: CLIENT enter state: DORMANT", flush=True)


def main():
    behaviours = os.environ["FAKE_GAME_BEHAVIOURS"].split("|")
    start_count = record_start()
    behaviour, _, log_line = behaviours[min(start_count, len(behaviours)) - 1].partition(":")
    print(log_line, flush=True)
    if behaviour == "crash":
        sys.exit(1)
    if behaviour == "ignore_sigterm":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.run(["sh", "-c", "sleep 600 &"], start_new_session=True)
    if behaviour == "engine":
        from blockstep.emulator.malmo import server as agenthost
        from blockstep.emulator.minerl import server as malmoenv

        (malmoenv if USES_MALMOENV else agenthost).run_server(HOST, PORT, log_ready)
    elif behaviour in ("ready", "ignore_sigterm"):
        socketserver.ThreadingTCPServer.allow_reuse_address = True
        server = socketserver.ThreadingTCPServer((HOST, PORT), ProbeHandler)
        log_ready()
        server.serve_forever()
    else:
        if behaviour == "no_listener":
            log_ready()
        signal.pause()


if __name__ == "__main__":
    main()
