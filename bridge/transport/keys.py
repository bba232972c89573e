"""CURVE keys, which authenticate an agent server and its bridges to each other and encrypt their traffic."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Self

import zmq

from blockstep.errors import UsageError
from blockstep.utils.files import atomic_path

KEY_FILE_VERSION = 1
Z85_KEY_LENGTH = 40
GROUP_AND_OTHER_PERMISSIONS = 0o077

Side = Literal["server", "bridge"]
SIDES: tuple[Side, Side] = ("server", "bridge")


@dataclass(frozen=True, slots=True)
class CurveKey:
    """One side's secret key and the other side's public key, both Z85-encoded."""

    secret: str = field(repr=False)
    peer: str

    @property
    def public(self) -> str:
        return zmq.curve_public(self.secret.encode()).decode()

    def to_json(self) -> dict[str, str]:
        return {"secret": self.secret, "peer": self.peer}

    @classmethod
    def from_json(cls, data: dict[str, str]) -> Self:
        return cls(data["secret"], data["peer"])


class CurveKeys(NamedTuple):
    """The matching keys of both sides."""

    server: CurveKey
    bridge: CurveKey


def get_default_key_directory() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "blockstep" / "keys"


def get_key_path(directory: Path, side: Side) -> Path:
    return directory / f"{side}.key"


def generate_keys() -> CurveKeys:
    server_public, server_secret = map(bytes.decode, zmq.curve_keypair())
    bridge_public, bridge_secret = map(bytes.decode, zmq.curve_keypair())
    return CurveKeys(CurveKey(server_secret, peer=bridge_public), CurveKey(bridge_secret, peer=server_public))


def save_keys(keys: CurveKeys, directory: Path) -> None:
    """Write both key files, readable by this user only. Raise UsageError if either exists."""
    keys_by_path = {get_key_path(directory, side): key for side, key in zip(SIDES, keys, strict=True)}
    if any(map(os.path.lexists, keys_by_path)):
        raise UsageError(
            f"{directory} already contains keys. Use them, delete them, or pass another directory."
        )
    previous_umask = os.umask(GROUP_AND_OTHER_PERMISSIONS)
    try:
        for path, key in keys_by_path.items():
            with atomic_path(path) as temporary_path:
                temporary_path.write_text(
                    json.dumps({"version": KEY_FILE_VERSION, **key.to_json()}, indent=2) + "\n"
                )
    finally:
        os.umask(previous_umask)


def load_key(directory: Path, side: Side) -> CurveKey:
    """Read a key file. Raise UsageError if it is missing, invalid or accessible to other users."""
    path = get_key_path(directory, side)
    if not path.is_file():
        raise UsageError(
            f"There is no {path.name} in {directory}. Run `blockstep keys` on the agent's machine, "
            "and copy bridge.key to the other machines."
        )
    if path.stat().st_mode & GROUP_AND_OTHER_PERMISSIONS:
        raise UsageError(f"Other users can access {path}. Run: chmod 600 {path}")
    try:
        data = json.loads(path.read_bytes())
        if data["version"] != KEY_FILE_VERSION:
            raise UsageError(f"{path} has version {data['version']!r}. Upgrade blockstep.")
        key = CurveKey.from_json(data)
        _validate_z85_key(key.secret)
        _validate_z85_key(key.peer)
    except UsageError:  # a subclass of ValueError
        raise
    except (ValueError, KeyError, TypeError, AttributeError, zmq.ZMQError):
        raise UsageError(
            f"{path} is not a key from `blockstep keys`. Copy it again, or generate new keys."
        ) from None
    return key


def _validate_z85_key(text: str) -> None:
    if len(text.encode()) != Z85_KEY_LENGTH:
        raise ValueError
    zmq.curve_public(text.encode())
