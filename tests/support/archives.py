"""Small recording archives, built with `tarfile`, which shares no code with the reader under test."""

import gzip
import io
import tarfile

MISSION_ENDED_XML = (
    '<MissionEnded xmlns="http://ProjectMalmo.microsoft.com"><Status>ENDED</Status><HumanReadableStatus/>'
    '<Rewards><Value dimension="0" value="99"/></Rewards><MissionDiagnostics framesSent="3"/></MissionEnded>'
)


def format_log(*lines):
    """Return the text of a Malmo log. Each of `lines` is a `(seconds, message)` pair."""
    return "".join(f"20200102T0304{seconds:09.6f} {message}\n" for seconds, message in lines)


def format_observation(x, z, **extra_fields):
    extra = "".join(f',"{key}":{value}' for key, value in extra_fields.items())
    return f'{{"XPos":{x},"YPos":4.0,"ZPos":{z},"Yaw":0.0,"Pitch":30.0{extra}}}'


WALK_MEMBERS = {
    "commands.txt": format_log((1, "moveeast 1"), (2, "movesouth 1"), (3, "moveeast 1")),
    "rewards.txt": format_log((1.1, "0:-1.0"), (2.1, "0:-1.0,1:5.0"), (3.1, "0:99")),
    "observations.txt": format_log(
        (0.5, format_observation(0.5, 0.5)),
        (1.2, format_observation(1.5, 0.5, Life=20)),
        (2.2, format_observation(1.5, 1.5, Life=7)),
    ),
    "missionEnded.xml": MISSION_ENDED_XML,
}


def create_tar(members, top="0f3a/", form=tarfile.USTAR_FORMAT):
    """Return a tar file in the format `form`, with each of `members` under the directory `top`."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=form) as archive:
        for name, content in members.items():
            content = content.encode() if isinstance(content, str) else content
            header = tarfile.TarInfo(top + name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return buffer.getvalue()


def pack_archive(path, members, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(create_tar(members, **options), mtime=0))
    return path


def unpack_archive(path):
    with tarfile.open(path) as archive:
        return {member.name.split("/", 1)[1]: archive.extractfile(member).read() for member in archive}


def copy_with_line_replaced(source, path, member, line_number, message):
    """Copy the archive `source` to `path`, replacing the message on 1-based `line_number` of `member`."""
    members = unpack_archive(source)
    lines = members[member].splitlines()
    timestamp = lines[line_number - 1].split()[0]
    lines[line_number - 1] = timestamp + b" " + message.encode()
    return pack_archive(path, members | {member: b"\n".join([*lines, b""])})
