"""`blockstep doctor`: diagnose this machine, a log file or a running client."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from blockstep.launch.parameters import JsonFlag
from blockstep.launch.ui.output import print_result


def main(
    log: Path | None = None,
    *,
    client: Annotated[tuple[str, ...], Parameter(consume_multiple=False)] = (),
    dir: Path | None = None,
    java: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Diagnose this machine or, if one is given, a log file or a running client.

    Parameters
    ----------
    log:
        A client log or build log to search for known failures. For a directory, its newest log is used.
    client:
        The URL of a running client to test with short missions whose results are known. Repeatable.
    dir:
        A Malmo or MineRL directory. Any missing requirement of that game is then reported as a failure.
    java:
        The JDK 8 directory. Default: the first Java 8 in JAVA_HOME, PATH, /usr/lib/jvm or SDKMAN.
    """
    from blockstep.launch.clients.diagnostics.system_checks import check_log, check_machine

    checks = check_log(log) if log else []
    if includes_machine := bool(dir or java or not (log or client)):
        checks += check_machine(dir, java)
    for url in client:
        from blockstep.launch.clients.diagnostics.client_test import check_client

        checks += check_client(url)

    passed = all(check.status != "failed" for check in checks)
    if json:
        print_result({"ok": passed, "checks": [check.to_json() for check in checks]}, as_json=True)
        return int(not passed)
    for check in checks:
        print(f"{check.status:<7}{check.name:<12} {check.detail}")
    if includes_machine and any(check.name == "engine" and check.status == "ok" for check in checks):
        print("\nThe embedded engine is ready: it needs no Java, Xvfb or OpenGL. Only real Minecraft does.")
    return int(not passed)
