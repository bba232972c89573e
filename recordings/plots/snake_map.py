"""The mini-map of a growing snake."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from blockstep.engine.grid.snake import FOOD, TAIL
from blockstep.recordings.logs import RecordedPose
from blockstep.recordings.plots.floor_plan import BONUS_COLOUR, FloorPlan
from blockstep.recordings.plots.minimap import BACKGROUND_COLOUR, TRAIL_COLOUR, VISITED_COLOUR, MiniMap
from blockstep.tasks.grid.snake import Snake


class SnakeMap(MiniMap):
    """A mini-map that shows the current board instead of the path, which would soon cover every cell."""

    def __init__(
        self, task: Snake, floor_plan: FloorPlan, path: Sequence[RecordedPose], action_names: Sequence[str]
    ) -> None:
        super().__init__(floor_plan, path, action_names)
        self._task = task
        self._block_colours = {task.tiles[FOOD].block: BONUS_COLOUR, task.tiles[TAIL].block: VISITED_COLOUR}

    def _render_floor(self) -> Image.Image:
        floor = self._get_layers().floor.copy()
        draw = ImageDraw.Draw(floor)
        tail_positions = set()
        for index, block in enumerate(self._frame.floor if isinstance(self._frame.floor, list) else ()):
            z, x = divmod(index, self._task.config.width)
            colour = self._block_colours.get(str(block), BACKGROUND_COLOUR)
            draw.rectangle((self._to_pixel(x + 1, z + 1), self._to_pixel(x, z)), colour, "black")
            if colour == VISITED_COLOUR:
                tail_positions.add((x + 0.5, z + 0.5))
        recent = [(pose.x, pose.z) for pose in self._path[-1 - len(tail_positions) :]]
        body = [position for position in recent if position in tail_positions or position == recent[-1]]
        draw.line(
            [self._to_pixel(*position) for position in body], TRAIL_COLOUR, int(self._cell_side / 3), "curve"
        )
        return floor
