"""Helpers that run test clients under a second uid. They require root."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

OTHER_UID = 4242
TIMEOUT_SECONDS = 120

requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as another user")

# Imports come first, because the second user may be unable to read the Python installation.
SCRIPT = """
import encodings.idna, os, socket, sys
{imports}
os.setgroups([]); os.setgid({uid}); os.setuid({uid})
{body}
"""
SEND_SOCKET = """
with socket.socket({family:d}) as created:
    socket.send_fds(socket.socket(fileno=0), [b"!"], [created.fileno()])
"""


def run_as_other_user(body, imports="", flags=(), **options):
    """Return the standard output of the Python code `body`."""
    script = SCRIPT.format(imports=imports, uid=OTHER_UID, body=body)
    command = [sys.executable, *flags, "-c", script]
    return subprocess.check_output(command, text=True, timeout=TIMEOUT_SECONDS, **options)


def create_foreign_socket(family=socket.AF_INET):
    """Return a TCP socket that is owned by OTHER_UID, because a process with that uid created it."""
    receiver, sender = socket.socketpair()
    with receiver, sender:
        run_as_other_user(SEND_SOCKET.format(family=family), flags=["-IS"], stdin=sender)
        return socket.socket(fileno=socket.recv_fds(receiver, 1, 1)[1][0])


@contextmanager
def connect_as_other_user(host, port, family=socket.AF_INET):
    with create_foreign_socket(family) as connection:
        connection.settimeout(TIMEOUT_SECONDS)
        connection.connect((host, port))
        yield connection


def read_as_other_user(port, request, host="127.0.0.1"):
    """Send `request` and return the whole response. Raise TimeoutError if the server does not close."""
    response = b""
    with connect_as_other_user(host, port) as connection, suppress(ConnectionError):
        connection.sendall(request)
        while chunk := connection.recv(4096):
            response += chunk
    return response
