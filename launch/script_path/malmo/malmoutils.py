"""The helpers that Malmo's samples import. A script's own copy takes precedence over this one."""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from blockstep import MalmoPython

VIDEO_XML = "<VideoProducer><Width>860</Width><Height>480</Height></VideoProducer>"
VIDEO_FRAMES_PER_SECOND = 24
VIDEO_BITS_PER_SECOND = 2_000_000


def fix_print() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)


def parse_command_line(agent_host: MalmoPython.AgentHost, argv: Sequence[str] | None = None) -> None:
    agent_host.addOptionalStringArgument("recording_dir,r", "directory in which to save recordings", "")
    agent_host.addOptionalFlag("record_video,v", "include video in recordings")
    try:
        agent_host.parse(sys.argv if argv is None else argv)
    except RuntimeError as error:
        print(f"ERROR: {error}\n{agent_host.getUsage()}")
        sys.exit(1)
    if agent_host.receivedArgument("help"):
        print(agent_host.getUsage())
        sys.exit(0)


def get_video_xml(agent_host: MalmoPython.AgentHost) -> str:
    return VIDEO_XML if agent_host.receivedArgument("record_video") else ""


def get_recordings_directory(agent_host: MalmoPython.AgentHost) -> str:
    if not (directory := agent_host.getStringArgument("recording_dir")):
        return ""
    if agent_host.receivedArgument("test") and (root := os.environ.get("MALMO_TEST_RECORDINGS_PATH")):
        directory = str(Path(root, directory))
    Path(directory).mkdir(parents=True, exist_ok=True)
    return directory


def get_default_recording_object(
    agent_host: MalmoPython.AgentHost, filename: str
) -> MalmoPython.MissionRecordSpec:
    if not (directory := get_recordings_directory(agent_host)):
        return MalmoPython.MissionRecordSpec()
    record = MalmoPython.MissionRecordSpec(f"{directory}/{filename}.tgz")
    record.recordCommands()
    record.recordObservations()
    record.recordRewards()
    if agent_host.receivedArgument("record_video"):
        record.recordMP4(VIDEO_FRAMES_PER_SECOND, VIDEO_BITS_PER_SECOND)
    return record
