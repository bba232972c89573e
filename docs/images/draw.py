"""Draw the README's pictures with the embedded engine: `python docs/images/draw.py`.

Given a directory of treechop recordings, or one recording, it draws treechop.gif instead.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from blockstep.bridge.embedded import EmbeddedClient
from blockstep.engine.voxel.render.camera import Camera
from blockstep.engine.voxel.render.entity_models import get_model_index
from blockstep.engine.voxel.world.builder import WorldBuilder
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.reader import read_mission
from blockstep.recordings.finding import find_recordings
from blockstep.recordings.reader import Recording
from blockstep.recordings.steps import read_steps
from blockstep.tasks.client import ClientStep
from blockstep.tasks.registry import build_task, find_task

IMAGES_DIRECTORY = Path(__file__).parent
WIDTH, HEIGHT = 480, 270
SUPERSAMPLING = 2
NOON = 6000
GIF_SIZE, GIF_COLOURS, GIF_BYTES = (240, 180), 40, 590_000
TICKS_PER_FRAME, FRAME_MS = 2, 100


def render_image(
    mission: Mission, seed: int, eye: tuple[float, ...], yaw: float, pitch: float
) -> Image.Image:
    worlds = WorldBuilder(mission, 1)
    spawns = worlds.build_world(0, seed).spawns
    sprites = [
        (*position, getattr(drawn, "yaw", 0), get_model_index(drawn.type)) for drawn, position in spawns
    ]
    camera = Camera(WIDTH * SUPERSAMPLING, HEIGHT * SUPERSAMPLING)
    frame = camera.render(worlds.array[0], (*eye, yaw, pitch, NOON), sprites)
    return Image.fromarray(frame).reduce(SUPERSAMPLING)


class FrameCapturingClient(EmbeddedClient):
    """Stores an image of each tick, and the cumulative reward."""

    def __init__(self) -> None:
        super().__init__()
        self.images: list[Image.Image] = []
        self.totals: list[float] = []

    def step(self, commands: Sequence[str], ticks: int = 1) -> ClientStep:
        step_result = super().step(commands, ticks)
        frame = self._game.render_frame(*(3 * side for side in GIF_SIZE))
        self.images.append(Image.fromarray(frame).reduce(3))
        self.totals.append(sum(self.totals[-1:]) + sum(step_result.rewards.values()))
        return step_result


def draw_chopping(source: Path) -> None:
    """Draw the highest-reward interval of the median episode that fits in GIF_BYTES."""
    recordings = sorted(map(Recording, find_recordings(source)), key=lambda recording: recording.reward)
    recording, client = recordings[len(recordings) // 2], FrameCapturingClient()
    env = build_task(recording.provenance.task).client_env(client)
    env.reset(seed=recording.provenance.seed)
    for step in read_steps(recording):
        env.step(step.decision.action)

    images, totals = client.images[::TICKS_PER_FRAME], np.array(client.totals[::TICKS_PER_FRAME])
    for image, total in zip(images, totals, strict=True):
        font = ImageFont.load_default(15)
        ImageDraw.Draw(image).text(
            (6, 4), f"reward {total:g}", font=font, stroke_width=2, stroke_fill="black"
        )
    sample = Image.fromarray(np.vstack(images[::5]))
    palette = sample.quantize(GIF_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=5)
    frames = [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]

    path, count = IMAGES_DIRECTORY / "treechop.gif", len(frames) - 1
    while True:
        start = int(np.argmax(totals[count:] - totals[:-count]))
        first, *rest = frames[start + 1 : start + 1 + count]
        first.save(path, save_all=True, append_images=rest, duration=FRAME_MS, loop=0)
        if (size := path.stat().st_size) <= GIF_BYTES:
            break
        count = count * GIF_BYTES // size
    print(f"{path}: {count * FRAME_MS / 1000:g} s of {recording.path}, whose reward is {recording.reward:g}")


def main() -> None:
    dungeon = find_task("dungeon").mission(0)
    forest = read_mission(IMAGES_DIRECTORY.parents[1] / "benchmarks/forest.xml")
    images = {
        "dungeon": render_image(dungeon, 0, (2.5, 6.6, 1.5), yaw=-25, pitch=14),
        "forest": render_image(forest, 8, (0.5, 68.62, 0.5), yaw=36, pitch=-4),
    }
    for name, image in images.items():
        image.save(IMAGES_DIRECTORY / f"{name}.png", optimize=True)


if __name__ == "__main__":
    draw_chopping(Path(sys.argv[1])) if sys.argv[1:] else main()
