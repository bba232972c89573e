"""Inputs that just exceed each limit. As a script, it prints each error with its time and memory."""

import gzip
import json
import sys
import tarfile
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from fuzz.fuzzer import get_peak_memory
from fuzz.serving import HOST, TIMEOUT_SECONDS, run_servers
from support.agent_servers import open_raw_socket, serve_agent
from support.archives import create_tar
from support.missions import create_drawing, create_mission_xml, draw_cuboid

from blockstep.agents.policies import RandomPolicy
from blockstep.bridge.drivers.framing import Channel, PeerClosedError, encode_messages
from blockstep.bridge.drivers.minerl import wire
from blockstep.bridge.loop import create_session_spec
from blockstep.bridge.transport import protocol
from blockstep.emulator.malmo import server as agenthost
from blockstep.emulator.minerl import server as malmoenv
from blockstep.errors import BlockstepError
from blockstep.mission_xml.messages import create_mission_init, write_mission_init
from blockstep.mission_xml.reader import parse_mission
from blockstep.recordings.reader import Recording
from blockstep.recordings.video import read_frames
from blockstep.replay.player import open_replay
from blockstep.tasks.registry import find_task

MIB = 2**20
MOVEMENT_HANDLER = "<DiscreteMovementCommands/>"
GRID = (
    '<ObservationFromGrid><Grid name="g"><min x="0" y="0" z="0"/><max x="%d" y="99" z="99"/></Grid>'
    "</ObservationFromGrid>"
)
ANIMATION = "<AnimationDecorator><Parametric><x>t</x><y>900</y><z>0</z></Parametric>%s</AnimationDecorator>"
MAZE = """<MazeDecorator><Seed>%s</Seed><AllowDiagonalMovement>0</AllowDiagonalMovement><SizeAndPosition %s/>
<StartBlock/><EndBlock/><PathBlock/><FloorBlock/><GapBlock height="99"/><GapProbability>0.5</GapProbability>
</MazeDecorator>"""


def create_mission_case(server="", start="", handlers=""):
    def prepare_case(directory):
        (path := directory / "mission.xml").write_text(
            create_mission_xml(server, start, MOVEMENT_HANDLER + handlers)
        )
        return lambda: find_task(str(path)).vector_env(1)

    return prepare_case


def create_maps_case(*texts):
    def prepare_case(directory):
        for index, text in enumerate(texts):
            (directory / f"{index}.txt").write_text(text)
        return lambda: find_task("complex", {"maps": directory})

    return prepare_case


def create_tar_member(name, size, fill_bytes=b""):
    """Return a compressed member. `fill_bytes` is 1 MiB of content; without it, there is only a header."""
    header = tarfile.TarInfo(name)
    header.size = size
    return gzip.compress(header.tobuf(tarfile.GNU_FORMAT)) + gzip.compress(fill_bytes) * (size // MIB) * bool(
        fill_bytes
    )


def create_archive_case(create_content):
    def prepare_case(directory):
        (path := directory / "episode.tgz").write_bytes(create_content())
        return lambda: _read_and_replay(path)

    return prepare_case


def _read_and_replay(path):
    recording = Recording(path)
    list(recording.observations()), list(read_frames(recording))
    if not recording.problems:
        open_replay(recording)
    raise BlockstepError(recording.error_message)


def _create_long_episode():
    init = write_mission_init(
        create_mission_init(parse_mission(create_mission_xml(handlers=MOVEMENT_HANDLER)))
    )
    return create_tar(
        {"missionInit.xml": init, "commands.txt": "20200101T000000 move 1\n20200103T000000 move 1\n"}
    )


def create_request_case(module, data):
    def prepare_case(_):
        (port, _), _ = SERVER_STACK.enter_context(run_servers(module.run_server))

        def trigger_error():
            with Channel.connect(HOST, port, TIMEOUT_SECONDS) as channel, suppress(PeerClosedError):
                channel.send(data)
                raise BlockstepError(channel.read_message())
            raise BlockstepError("dropped")

        return trigger_error

    return prepare_case


def create_hello_case(**changes):
    def prepare_case(_):
        send_request = SERVER_STACK.enter_context(
            open_raw_socket(SERVER_STACK.enter_context(serve_agent(RandomPolicy(0))))
        )
        message = protocol.encode_hello(replace(create_session_spec(find_task("dungeon"), 1), **changes))

        def trigger_error():
            raise BlockstepError(protocol.decode_control(send_request(message))["reason"])

        return trigger_error

    return prepare_case


SERVER_STACK = ExitStack()
# Each key is text that the error message must contain.
CASES = {
    "8 MiB": create_mission_case(" " * 8 * MIB),
    "100,000 characters": create_mission_case(start=f'<Placement x="{"0" * 100_001}" y="4" z="0"/>'),
    "256 levels": create_mission_case("<a>" * 300),
    "50,000,000 blocks": create_mission_case(create_drawing(draw_cuboid("stone", 0, 0, 0, 99, 99, 99) * 51)),
    "MazeDecorator: This exceeds the limit of 50,000,000 blocks": create_mission_case(
        MAZE % (1, 'yOrigin="-9" height="1" scale="99999"')
    ),
    "32,768 sections": create_mission_case(create_drawing(draw_cuboid("stone", 0, 0, 0, 2**19, 0, 0))),
    "500,000 blocks": create_mission_case(
        create_drawing(draw_cuboid("stone", 0, 0, 0, 0, 500_000, 0, "DrawLine"))
    ),
    "1,000,000 moving": create_mission_case(
        ANIMATION % create_drawing(draw_cuboid("stone", 0, -900, 0, 10**6, -900, 10**6))
    ),
    "within 30,000,000": create_mission_case(start=f'<Placement x="{10**30}" y="4" z="0"/>'),
    "1e+15": create_mission_case(handlers=f'<ContinuousMovementCommands turnSpeedDegs="{10**308}"/>'),
    "400 characters": create_mission_case(MAZE % ("9" * 5000, "")),
    "65,536 cells": create_mission_case(MAZE % (1, 'width="257" length="256"')),
    "2,048 cells": create_mission_case(MAZE % (1, 'width="1" length="32768"')),
    "10,000 mobs": create_mission_case(create_drawing('<DrawEntity type="Pig" x="0" y="4" z="0"/>' * 10_001)),
    "Grid: This exceeds the limit of 1,000,000 blocks": create_mission_case(handlers=GRID % 100),
    "8192 pixels": create_mission_case(
        handlers="<VideoProducer><Width>8193</Width><Height>8</Height></VideoProducer>"
    ),
    "1001x1": create_maps_case("0" * 1001),
    "8000000x1": create_maps_case("0 " * 8_000_000),
    "8,000,000 lines": create_maps_case("0\n" * 8_000_000),
    "16 MiB": create_maps_case("0" * (16 * MIB + 1)),
    "10000 maps": create_maps_case(*["0"] * 10_001),
    "250,000,000 cells": create_maps_case(*["0" * 1000, "0\n" * 1000] * 126),
    "100,000 files": create_archive_case(lambda: create_tar_member("a", 0) * 100_001),
    "names are longer than the limit of 32 MiB": create_archive_case(
        lambda: create_tar_member("a" * 60_000, 0) * 100_001
    ),
    "64 GiB": create_archive_case(lambda: create_tar_member("a", 2**36 + 1)),
    "256 MiB": create_archive_case(lambda: create_tar_member("commands.txt", 257 * MIB, bytes(MIB))),
    "10,000,000 lines": create_archive_case(lambda: create_tar_member("rewards.txt", 256 * MIB, b"\n" * MIB)),
    "json is larger than the limit of 64 MiB": create_archive_case(
        lambda: create_tar_member("blockstep.json", 65 * MIB, bytes(MIB))
    ),
    "line is longer than the limit of 64 MiB": create_archive_case(
        lambda: create_tar_member("observations.txt", 65 * MIB, bytes(MIB))
    ),
    "4 GiB": create_archive_case(
        lambda: create_tar_member("rewards.txt", 0) + create_tar_member("video.mp4", 2**32 + 1)
    ),
    "2,000,000 ticks": create_archive_case(_create_long_episode),
    "dropped": create_request_case(agenthost, b"x" * (agenthost.MAX_REQUEST_BYTES + 1)),
    "drop": create_request_case(malmoenv, encode_messages(wire.HELLO, bytes(malmoenv.MAX_REQUEST_BYTES + 1))),
    "1048576 envs": create_hello_case(num_envs=2**20 + 1),
    "65536 actions": create_hello_case(actions=2**16 + 1),
    "8 dimensions": create_hello_case(observation_shape=(1,) * 9),
    "1024 MiB": create_hello_case(observation_shape=(2**30,)),
    "control message exceeds the limit of 64 MiB": create_hello_case(observation_dtype="u" * 64 * MIB),
    "exceeds the limit of 8 MiB": create_request_case(agenthost, b"<MissionInit>%b\n" % (b" " * 8 * MIB)),
}


def main(root):
    create_mission_case()(root)()  # loads the kernels, so that no case includes that time
    results = {}
    for index, (expected_text, prepare_case) in enumerate(CASES.items()):
        (directory := root / str(index)).mkdir()
        run_case, error_message = prepare_case(directory), ""
        start_time = time.process_time()
        try:
            run_case()
        except BlockstepError as error:
            error_message = str(error)
        results[expected_text] = error_message, time.process_time() - start_time, get_peak_memory()
    print(json.dumps(results))


if __name__ == "__main__":
    with SERVER_STACK:
        main(Path(sys.argv[1]))
