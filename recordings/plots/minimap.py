"""The mini-map of the Dungeon Masters paper: a top view with the path, its rewards and the Q-values."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from blockstep.recordings.logs import RecordedPose
from blockstep.recordings.plots.floor_plan import Area, Colour, FloorPlan
from blockstep.recordings.plots.replay_frames import INITIAL_FRAME, ReplayFrame
from blockstep.recordings.video import Frame

# Sizes in pixels.
MAP_SIDE = 720
FOOTER_HEIGHT = 80
OVERVIEW_SIDE = 180
_MAX_CELL_SIDE = 90
_MIN_LABELLED_CELL_SIDE = 20
_MIN_ROUNDED_CELL_SIDE = 6  # rounding a smaller side down to an integer would waste much of the image
_MIN_DIGIT_WIDTH = 5

BACKGROUND_COLOUR = (16, 16, 20)
TEXT_COLOUR = (240, 240, 240)
MUTED_COLOUR = (150, 150, 160)
VISITED_COLOUR = (20, 30, 130)
TRAIL_COLOUR = (50, 75, 215)
AGENT_COLOUR = (255, 255, 255)
ENTITY_COLOUR = (215, 90, 235)

_MAX_LISTED_Q_VALUES = 6  # the footer lists the highest
_MOVE_DIRECTIONS = {"movenorth": (0, -1), "movesouth": (0, 1), "movewest": (-1, 0), "moveeast": (1, 0)}

MapCell = tuple[int, int]  # (x, z)


class _MapLayers(NamedTuple):
    floor: Image.Image  # includes the visited cells
    trail: Image.Image  # a mask
    labels: Image.Image


class MiniMap:
    """An incrementally drawn top view of one episode.

    South is up and east is left, as in the paper, which matches the view of an agent with a yaw of 0.
    The view initially covers `path`, and follows an agent that leaves it. `action_names` label the Q-values.
    """

    def __init__(
        self, floor_plan: FloorPlan, path: Sequence[RecordedPose], action_names: Sequence[str] = ()
    ) -> None:
        self._floor_plan = floor_plan
        self._action_names = action_names
        self._frame = INITIAL_FRAME
        self._q_value_frame: ReplayFrame | None = None  # the latest frame with Q-values
        self._path: list[RecordedPose] = []
        self._visits: dict[MapCell, list[int]] = defaultdict(list)  # indices into `_path`
        self._cell_rewards: dict[MapCell, float] = {}  # the total reward when each cell was last entered
        self._set_view(path)
        is_path_visible = all(self._is_visible(pose) for pose in path)
        self._overview = None if is_path_visible else _PathOverview(path)

    def add_frame(self, frame: ReplayFrame) -> None:
        """Advance to `frame`. Drawing is deferred to `render`, which draws only the new part of the path."""
        self._frame = frame
        if any(map(math.isfinite, frame.q_values or ())):  # a random agent reports only NaN
            self._q_value_frame = frame
        if not (pose := frame.pose) or (self._path and pose[:3] == self._path[-1][:3]):
            return
        cell = _get_cell(pose)
        if not self._path or cell != _get_cell(self._path[-1]):
            self._cell_rewards[cell] = frame.total_reward
        self._visits[cell].append(len(self._path))
        self._undrawn_indices.append(len(self._path))
        self._path.append(pose)
        if not self._area.contains_cell(*cell):
            self._set_view([pose])

    def render(self) -> Frame:
        """Return the map and its footer at the latest frame."""
        floor = self._render_floor()
        draw = ImageDraw.Draw(floor)
        self._draw_entities(draw)
        self._draw_agent(draw)
        image = Image.new("RGB", (MAP_SIDE, MAP_SIDE + FOOTER_HEIGHT), BACKGROUND_COLOUR)
        image.paste(floor, ((MAP_SIDE - floor.width) // 2, (MAP_SIDE - floor.height) // 2))
        if self._overview and (pose := self._frame.pose):
            would_hide_agent = max(self._to_pixel(pose.x, pose.z)) < 1.2 * OVERVIEW_SIDE
            left = MAP_SIDE - OVERVIEW_SIDE if would_hide_agent else 0
            image.paste(self._overview.render(pose), (left, 0))
        self._draw_footer(ImageDraw.Draw(image))
        return np.asarray(image)

    def _set_view(self, path: Sequence[RecordedPose]) -> None:
        self._area: Area = self._floor_plan.get_visible_area(path)
        exact_side = MAP_SIDE / max(self._area.width, self._area.depth)
        self._cell_side = (
            exact_side if exact_side < _MIN_ROUNDED_CELL_SIDE else min(int(exact_side), _MAX_CELL_SIDE)
        )
        self._view_path = path
        self._layers: _MapLayers | None = None
        self._undrawn_indices: list[int] = []  # into `_path`

    def _is_visible(self, pose: RecordedPose) -> bool:
        return self._area.contains_cell(*_get_cell(pose))

    def _get_layers(self) -> _MapLayers:
        """Return the layers of the current view, creating them on first use."""
        if not self._layers:
            area = self._area
            colours = Image.fromarray(self._floor_plan.get_colours(area, self._view_path)[::-1, ::-1])
            size = round(area.width * self._cell_side), round(area.depth * self._cell_side)
            floor = colours.resize(size, Image.Resampling.NEAREST)
            self._layers = _MapLayers(floor, Image.new("1", size), Image.new("RGBA", size))
            cells = product(range(area.x, area.x + area.width), range(area.z, area.z + area.depth))
            self._undrawn_indices = [index for cell in cells for index in self._visits.get(cell, ())]
        return self._layers

    def _to_pixel(self, x: float, z: float) -> tuple[float, float]:
        area = self._area
        return (area.x + area.width - x) * self._cell_side, (area.z + area.depth - z) * self._cell_side

    def _render_floor(self) -> Image.Image:
        layers = self._get_layers()
        draw = ImageDraw.Draw(layers.trail)
        line_width = max(int(self._cell_side / 9), 1)
        for index in self._undrawn_indices:
            start, end = self._path[max(index - 1, 0)], self._path[index]
            if self._is_visible(start):
                draw.line((self._to_pixel(start.x, start.z), self._to_pixel(end.x, end.z)), 1, line_width)
        for cell in {_get_cell(self._path[index]) for index in self._undrawn_indices}:
            self._draw_visited_cell(cell, layers)
        self._undrawn_indices.clear()
        floor = layers.floor.copy()
        floor.paste(TRAIL_COLOUR, mask=layers.trail)
        floor.paste(layers.labels, mask=layers.labels)
        return floor

    def _draw_visited_cell(self, cell: MapCell, layers: _MapLayers) -> None:
        left, top = self._to_pixel(cell[0] + 1, cell[1] + 1)
        right, bottom = left + self._cell_side - 1, top + self._cell_side - 1
        border = self._cell_side // 8  # keeps the block's colour, so that a collected bonus stays visible
        interior = left + border, top + border, right - border, bottom - border
        ImageDraw.Draw(layers.floor).rectangle(interior, VISITED_COLOUR)
        if self._cell_side >= _MIN_LABELLED_CELL_SIDE:
            label = _format_reward(self._cell_rewards[cell], self._cell_side)
            font = _load_font(round(self._cell_side * min(0.42, 1.6 / len(label))))
            centre = (left + right) / 2, (top + bottom) / 2
            draw = ImageDraw.Draw(layers.labels)
            draw.rectangle((left, top, right, bottom), (0, 0, 0, 0))  # erases the previous label
            draw.text(centre, label, TEXT_COLOUR, font, "mm", stroke_width=2, stroke_fill=VISITED_COLOUR)

    def _draw_entities(self, draw: ImageDraw.ImageDraw) -> None:
        """Draw observed entities as filled circles or, without observations, spawn positions as rings."""
        positions = self._frame.entity_positions
        fill = None if positions is None else ENTITY_COLOUR
        for x, z in self._floor_plan.entity_positions if positions is None else positions:
            if self._area.contains_cell(math.floor(x), math.floor(z)):
                draw.circle(self._to_pixel(x, z), self._cell_side / 4, fill, MUTED_COLOUR, 2)

    def _draw_agent(self, draw: ImageDraw.ImageDraw) -> None:
        radius = max(self._cell_side * 0.3, 3)
        if self._q_value_frame and (pose := self._q_value_frame.pose) and self._is_visible(pose):
            x, y = self._to_pixel(pose.x, pose.z)
            for name, _, colour in self._get_q_value_entries():
                if direction := _MOVE_DIRECTIONS.get(name):
                    centre = x - 2.2 * radius * direction[0], y - 2.2 * radius * direction[1]
                    draw.circle(centre, 0.7 * radius, colour, "black")
        if pose := self._frame.pose:
            x, y = self._to_pixel(pose.x, pose.z)
            draw.circle((x, y), radius, AGENT_COLOUR, "black")
            if pose.yaw is not None and _MOVE_DIRECTIONS.keys().isdisjoint(self._action_names):
                yaw = math.radians(pose.yaw)
                heading = x + 2 * radius * math.sin(yaw), y - 2 * radius * math.cos(yaw)
                draw.line((x, y, *heading), AGENT_COLOUR, 2)

    def _draw_footer(self, draw: ImageDraw.ImageDraw) -> None:
        frame = self._frame
        status = f"step {frame.step:,}    reward {frame.total_reward:,.6g}"
        position = (
            f"x {frame.pose.x:z.1f}   z {frame.pose.z:z.1f}" if frame.pose else "no position was recorded"
        )
        draw.text((12, MAP_SIDE + 10), status, TEXT_COLOUR, _load_font(22))
        draw.text((MAP_SIDE - 12, MAP_SIDE + 14), position, MUTED_COLOUR, _load_font(16), anchor="ra")
        entries = self._get_q_value_entries()
        if len(entries) > _MAX_LISTED_Q_VALUES:
            entries = sorted(entries, key=lambda entry: -entry[1])[:_MAX_LISTED_Q_VALUES]
        for index, (name, value, colour) in enumerate(entries):
            left = 12 + index * (MAP_SIDE - 12) / len(entries)
            draw.circle((left + 7, MAP_SIDE + 58), 7, colour)
            font = _load_font(16 if len(entries) <= 4 else 12)
            draw.text((left + 20, MAP_SIDE + 58), f"{name[:12]} {value:.4g}", TEXT_COLOUR, font, anchor="lm")

    def _get_q_value_entries(self) -> list[tuple[str, float, Colour]]:
        """Return each action's name, Q-value and colour: red (low) to green (high), or grey if masked."""
        q_values = (self._q_value_frame and self._q_value_frame.q_values) or ()
        ranked_values = sorted(set(filter(math.isfinite, q_values)))
        entries = []
        for action, value in enumerate(q_values):
            colour = MUTED_COLOUR
            if math.isfinite(value):
                rank = (
                    ranked_values.index(value) / (len(ranked_values) - 1) if len(ranked_values) > 1 else 0.5
                )
                colour = (round(255 * min(2 - 2 * rank, 1)), round(255 * min(2 * rank, 1)), 0)
            name = self._action_names[action] if action < len(self._action_names) else str(action)
            entries.append((name, value, colour))
        return entries


class _PathOverview:
    """An inset that shows the whole of a path that does not fit on the map."""

    def __init__(self, path: Sequence[RecordedPose]) -> None:
        positions = np.array([(pose.x, pose.z) for pose in path])
        extent = max(np.ptp(positions, axis=0).max(), 1)  # blocks
        self._centre = (positions.min(axis=0) + positions.max(axis=0)) / 2
        self._scale = 0.75 * OVERVIEW_SIDE / extent
        self._image = Image.new("RGB", (OVERVIEW_SIDE, OVERVIEW_SIDE), BACKGROUND_COLOUR)
        draw = ImageDraw.Draw(self._image)
        draw.rectangle((0, 0, OVERVIEW_SIDE - 1, OVERVIEW_SIDE - 1), outline=MUTED_COLOUR)
        draw.line(self._to_pixels(positions), TRAIL_COLOUR, 2)
        draw.text((6, OVERVIEW_SIDE - 4), f"{extent:,.0f} blocks across", MUTED_COLOUR, _load_font(13), "ld")

    def render(self, pose: RecordedPose) -> Image.Image:
        image = self._image.copy()
        ImageDraw.Draw(image).circle(self._to_pixels(np.array([pose.x, pose.z])), 3, AGENT_COLOUR)
        return image

    def _to_pixels(self, positions: NDArray[np.float64]) -> list[float]:
        return list(map(float, (OVERVIEW_SIDE / 2 - (positions - self._centre) * self._scale).flat))


def render_video(minimap: MiniMap, frames: Iterable[ReplayFrame], every: int = 1) -> Iterator[Frame]:
    """Yield `minimap` at each `every`-th frame and at the last, beside the agent's view if there is one."""
    frame = None
    is_rendered = False
    for index, frame in enumerate(frames):
        minimap.add_frame(frame)
        if is_rendered := index % every == 0:
            yield join_side_by_side(frame.image, minimap.render())
    if frame and not is_rendered:
        yield join_side_by_side(frame.image, minimap.render())


def join_side_by_side(view: Frame | None, minimap: Frame) -> Frame:
    """Return `view`, scaled to the height of `minimap`, with `minimap` on its right."""
    if view is None:
        return minimap
    height = len(minimap)
    even_width = min(2 * round(view.shape[1] * height / len(view) / 2), 4 * height)
    scaled_view = Image.fromarray(view[..., :3]).resize((even_width, height), Image.Resampling.BILINEAR)
    return np.hstack([np.asarray(scaled_view), minimap])


def _format_reward(reward: float, max_width: float) -> str:
    """Format `reward` in full if it fits in `max_width` pixels, and otherwise abbreviated, as in -72k."""
    if len(text := f"{reward:.5g}") * _MIN_DIGIT_WIDTH <= max_width:
        return text
    for unit, suffix in ((1e6, "M"), (1e3, "k")):
        if abs(reward) >= 0.9995 * unit:
            digit_count = 3 if abs(reward) >= 99.5 * unit else 2
            return f"{reward / unit:.{digit_count}g}{suffix}"
    return f"{reward:.3g}"


def _get_cell(pose: RecordedPose) -> MapCell:
    return math.floor(pose.x), math.floor(pose.z)


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
