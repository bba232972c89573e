"""Fuzzes the archive reader, and runs the code of `csv`, `plot` and `replay` on its results."""

import gzip
import json
import random
import re
import tarfile
import tempfile
from collections import deque
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path

from fuzz.missions import FLAT_MISSION, TESTS_DIRECTORY, generate_mission
from fuzz.mutation import mutate_bytes, mutate_value
from support.archives import WALK_MEMBERS, create_tar, format_log, unpack_archive

from blockstep.bridge.embedded import EmbeddedClient
from blockstep.errors import BlockstepError
from blockstep.mission_xml.messages import create_mission_init, write_mission_init
from blockstep.mission_xml.reader import parse_mission
from blockstep.recordings.episode_recorder import EpisodeRecorder
from blockstep.recordings.plots.images import draw_image
from blockstep.recordings.plots.replay_frames import RecordingTimeline
from blockstep.recordings.reader import Recording
from blockstep.recordings.table import tabulate_recordings
from blockstep.recordings.video import read_frames
from blockstep.replay.player import open_replay
from blockstep.tasks.registry import find_task

TASKS = {
    "dungeon": {"size": "8"},
    "complex": {},
    "snake": {},
    str(TESTS_DIRECTORY / "orchard.xml"): {"observe": "pixels", "frame": "16"},
}
TIMESTAMPS = (
    b"00010101T000000", b"99991231T235959.999999", b"20200102T030461", b"20210102T030400,5",
    b"20200230T000000",
)  # fmt: skip
REWARDS = (
    *(b'{"Reward":-1.5}', b"0:1,5,1:2,25", b"0:1e308", b"0:-1e308", b"9" * 30 + b":1", b"<Reward/>"),
    b'<Reward>\n <Value dimension="0" value="2"/>\n</Reward>',
)


@cache
def _load_seed_corpus():
    generated_recordings = [_record_episode(name, options) for name, options in TASKS.items()]
    bitmaps = create_tar({f"frame_{n}.ppm": b"P6\n4 2\n255\n" + bytes(24) for n in range(3)}, top="")
    video = {
        "video_frames/bmps000000.tar.gz": gzip.compress(bitmaps, mtime=0),
        "video_frames/frame_info.txt": format_log(
            *((n, f"frame_{n} xyzyp: {n}.5 4 0.5 0 0") for n in range(3))
        ),
    }
    continuous_members = {"commands.txt": format_log((1, "move 1"), (1.5, "turn 0.5"), (3, "move 0"))}
    for movement_type, extra_members in (
        ("Discrete", {}),
        ("Discrete", video),
        ("Continuous", continuous_members),
    ):
        init = write_mission_init(create_mission_init(parse_mission(FLAT_MISSION % movement_type)))
        members = WALK_MEMBERS | extra_members | {"missionInit.xml": init}
        generated_recordings.append(
            {name: text.encode() if isinstance(text, str) else text for name, text in members.items()}
        )
    shared_recordings = []
    for path in sorted((TESTS_DIRECTORY.parents[1] / "shared" / "recordings").rglob("*.tgz")):
        shared_recordings.append(
            {name: b"".join(content) for name, _, content in islice(_iter_members(path), 9)}
        )
    return generated_recordings, [members for members in shared_recordings if members] or generated_recordings


def _iter_members(path):
    with suppress(BlockstepError):
        for name, size, content in Recording(path).iter_members():
            yield name, size, [*content]


def _record_episode(name, options):
    task = find_task(name, options)
    env = task.client_env(EmbeddedClient())
    env.reset(seed=1)
    recorder = EpisodeRecorder(task, 1, 0, env.get_client_step(), time=1e9)
    while recorder.step_count < 6 and not env.get_client_step().ending:
        env.step(action := recorder.step_count % task.action_space.n)
        recorder.record_step(
            action, env.get_client_step(), [0.5] * task.action_space.n, time=1e9 + recorder.step_count
        )
    with tempfile.TemporaryDirectory() as directory:
        return unpack_archive(recorder.save(Path(directory)))


def generate_input(rng):
    members = dict(rng.choice(_load_seed_corpus()[rng.random() < 0.1]))
    for _ in range(rng.choice([1, 1, 2, 4])):
        name = rng.choice(sorted(members))
        if rng.random() < 0.1 and len(members) > 1:
            content = members.pop(name)
            if rng.random() < 0.5:
                members[rng.choice(["other/", "../", "depth_frames/", "é" * 20]) + name] = content
        else:
            members[name] = _mutate_member(name, members[name], rng)
    tar_format = rng.choice([tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
    data = create_tar(members, rng.choice(["0f3a/", "", "./", "long" * 30 + "/"]), tar_format)
    if rng.random() < 0.1:
        header_offset = rng.choice([match.start() - 257 for match in re.finditer(b"ustar", data)])
        field_offset = header_offset + rng.choice([0, 124, 156, 345])
        data = (
            data[:field_offset]
            + mutate_bytes(data[field_offset : field_offset + 12], rng).ljust(12)[:12]
            + data[field_offset + 12 :]
        )
    if rng.random() < 0.9:
        data = gzip.compress(data, 1, mtime=0)
    return mutate_bytes(data, rng) if rng.random() < 0.1 else data


def _mutate_member(name, content, rng):
    if rng.random() < 0.3 or not content:
        return mutate_bytes(content, rng)
    if name == "missionInit.xml":
        return write_mission_init(create_mission_init(*generate_mission(rng))).encode()
    if name.endswith(".gz"):
        with suppress(OSError, EOFError, gzip.zlib.error):
            return gzip.compress(mutate_bytes(gzip.decompress(content), rng), mtime=0)
    if name.endswith(".txt"):
        lines = content.split(b"\n")
        index = rng.randrange(max(len(lines) - 1, 1))
        timestamp, _, message = lines[index].partition(b" ")
        if rng.random() < 0.25:
            timestamp = rng.choice(TIMESTAMPS)
        else:
            message = rng.choice(REWARDS) if name == "rewards.txt" else _mutate_json(message, rng)
        lines[index : index + rng.randrange(2)] = [timestamp + b" " + message] * rng.choice([1, 1, 3])
        return b"\n".join(lines)
    return _mutate_json(content, rng)


def _mutate_json(text, rng):
    try:
        return json.dumps(mutate_value(json.loads(text), rng)).encode()
    except (ValueError, RecursionError):
        return mutate_bytes(text, rng)


@contextmanager
def open_target(directory):
    yield lambda data: _run_input(data, directory / "map1-rep2.tgz")


def _run_input(data, path):
    path.write_bytes(data)
    tabulate_recordings([path]).text.encode()
    tabulate_recordings([path], keys=["Life", "floor"]).text.encode()
    recording = Recording(path)
    deque(RecordingTimeline(recording).iter_frames(), maxlen=0)
    deque(islice(read_frames(recording), 20), maxlen=0)
    choice = random.Random(data).random()
    with suppress(BlockstepError):
        if choice < 0.1:
            draw_image(recording)
        elif choice < 0.4:
            deque(open_replay(recording).play_frames(), maxlen=0)
    return "damaged" if recording.problems else "intact"
