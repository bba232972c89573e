"""`blockstep keys`: generate keys for agent servers and bridges."""

from pathlib import Path

from blockstep.bridge.transport.keys import generate_keys, get_default_key_directory, get_key_path, save_keys


def main(directory: Path | None = None, /) -> None:
    """Generate the keys that an agent server and its bridges need in order to connect across machines.

    Parameters
    ----------
    directory:
        The output directory. Default: ~/.config/blockstep/keys, where the other commands look for keys.
    """
    key_directory = directory or get_default_key_directory()
    save_keys(generate_keys(), key_directory)
    print(f"Keep {get_key_path(key_directory, 'server')} on the agent server's machine.")
    print(f"Copy {get_key_path(key_directory, 'bridge')} to each bridge's machine, for example with scp -p.")
    keys_option = f" --keys {directory}" if directory else ""
    print(f"Next: blockstep train TASK --out DIR --bind tcp://0.0.0.0:5555{keys_option}")
