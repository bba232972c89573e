"""MazeDecorator: conversion of a maze layout to blocks, a start position and additional handlers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blockstep.engine.voxel.content.blocks import AIR, get_block_state
from blockstep.engine.voxel.rng import JavaRandom, parse_fixed_seed
from blockstep.engine.voxel.world.drawing import Canvas
from blockstep.engine.voxel.world.maze_layout import MazeLayout
from blockstep.engine.voxel.world.scene import Position
from blockstep.mission_xml.elements.common import ItemSpec, Point
from blockstep.mission_xml.elements.decorators import BlockChoice, MazeBlock, MazeDecorator, WaypointItem
from blockstep.mission_xml.elements.observations import ObservationFromSubgoalPositionList
from blockstep.mission_xml.elements.quits import AgentQuitFromReachingPosition
from blockstep.mission_xml.elements.world import DrawItem


class _Column(NamedTuple):
    """The blocks on top of the floor in one cell of a maze."""

    block: int
    height: int


def is_maze_random(maze: MazeDecorator) -> bool:
    """Return whether `maze` depends on the episode's seed."""
    return "random" in (maze.seed, maze.material_seed)


def draw_maze(maze: MazeDecorator, canvas: Canvas, seed: int) -> None:
    """Draw `maze` on `canvas`. `seed` replaces each of the maze's own seeds that is not an integer."""
    sampled_maze = _SampledMaze(maze, seed)
    sampled_maze.draw_cells(canvas)
    sampled_maze.draw_waypoints(canvas)
    sampled_maze.update_scene(canvas)


class _SampledMaze:
    """The layout and materials of a maze for one seed. Random numbers are consumed in Malmo's order."""

    def __init__(self, maze: MazeDecorator, seed: int) -> None:
        self._maze = maze
        self._rng = _create_rng(maze.seed, seed)
        self._material_rng = _create_rng(maze.material_seed or maze.seed, seed)

        self._start = self._sample_column(maze.start_block)
        end = self._sample_column(maze.end_block)
        self._floor_block = _sample_block(maze.floor_block, self._material_rng)
        self._path = self._sample_column(maze.path_block)
        self._route = self._sample_column(maze.optimal_path_block) if maze.optimal_path_block else self._path
        subgoal = self._sample_column(maze.subgoal_block) if maze.subgoal_block else self._route
        gap = self._sample_column(maze.gap_block)

        self._layout = layout = MazeLayout(maze, self._rng)
        self._waypoint_cells = layout.sample_waypoints(maze.waypoints.quantity) if maze.waypoints else []
        has_walls = gap.height > self._route.height and gap.block != AIR
        self._subgoal_cells = layout.find_subgoals(has_walls)
        columns = np.where(layout.passable[:, None], self._path, gap)
        columns[layout.route] = self._route
        columns[self._subgoal_cells] = subgoal
        columns[layout.start] = self._start
        columns[layout.end] = end
        self._blocks, self._heights = columns.T

        bounds = maze.size_and_position
        self._scale = bounds.scale
        self._floor_y = bounds.y_origin
        z, x = np.divmod(np.arange(len(columns)), bounds.width)
        # The minimum corner of each cell, in world coordinates.
        self._x, self._z = bounds.x_origin + bounds.scale * x, bounds.z_origin + bounds.scale * z

    def draw_cells(self, canvas: Canvas) -> None:
        min_x, min_z = self._x, self._z
        max_x, max_z = min_x + (self._scale - 1), min_z + (self._scale - 1)
        x1, y1, z1 = min_x.item(0), self._floor_y, min_z.item(0)
        x2, y2, z2 = max_x.item(-1), y1 + self._maze.size_and_position.height - 1, max_z.item(-1)
        canvas.clear_entities(x1, y1, z1, x2, y2, z2)
        canvas.fill_box(x1, y1, z1, x2, y2, z2, AIR)
        canvas.fill_box(x1, y1, z1, x2, y1, z2, self._floor_block)
        min_y, max_y = np.full_like(min_x, y1 + 1), y1 + self._heights
        canvas.fill_boxes(np.column_stack([min_x, min_y, min_z, max_x, max_y, max_z, self._blocks]))

    def draw_waypoints(self, canvas: Canvas) -> None:
        marker = self._maze.waypoints.waypoint if self._maze.waypoints else None
        floor_y = self._floor_y
        if isinstance(marker, WaypointItem):
            name, colour, variant = _sample_attributes(marker, self._material_rng)
            offset = self._scale % 2 / 2
            for cell in sorted(self._waypoint_cells, key=self._get_centre_block):
                height = self._route.height if cell == self._layout.start else self._heights.item(cell)
                x, z = self._get_centre_block(cell)
                y = floor_y + 1 + height
                item = DrawItem(type=name, colour=colour, variant=variant, x=x, y=y, z=z)
                canvas.add_spawn(item, (x + offset, y + offset, z + offset))
        elif isinstance(marker, MazeBlock):
            block = _sample_block(marker, self._material_rng)
            for cell in set(self._waypoint_cells) - {self._layout.start}:
                x, z = self._get_centre_block(cell)
                canvas.fill_box(x, floor_y + 1, z, x, floor_y + self._heights.item(cell), z, AIR)
                canvas.fill_box(x, floor_y + 1, z, x, floor_y + self._path.height, z, block)

    def update_scene(self, canvas: Canvas) -> None:
        """Set the start position, and the goal and subgoal handlers that the maze adds to the mission."""
        scene = replace(canvas.scene, start=self._get_position(self._layout.start, self._start.height))
        if quit_producer := self._maze.add_quit_producer:
            goal = self._create_point(self._layout.end, 0.5 + self._scale / 2, quit_producer.description)
            scene = replace(scene, goal=AgentQuitFromReachingPosition(markers=(goal,)))
        if self._maze.add_navigation_observations:
            points = tuple(
                self._create_point(cell, 1, f"MazeSubpoint_{number}")
                for number, cell in enumerate(self._subgoal_cells, 1)
            )
            scene = replace(scene, subgoals=ObservationFromSubgoalPositionList(points=points))
        canvas.scene = scene

    def _sample_column(self, choice: MazeBlock) -> _Column:
        variance = abs(choice.height_variance)
        height_offset = self._rng.next_int(2 * variance + 1) - variance if variance else 0
        return _Column(_sample_block(choice, self._material_rng), choice.height + height_offset)

    def _get_centre_block(self, cell: int) -> tuple[int, int]:
        return self._x.item(cell) + self._scale // 2, self._z.item(cell) + self._scale // 2

    def _get_position(self, cell: int, height: int) -> Position:
        """Return the centre of the top of a column of `height` in `cell`."""
        half_size = self._scale / 2
        return self._x.item(cell) + half_size, self._floor_y + 1 + height, self._z.item(cell) + half_size

    def _create_point(self, cell: int, tolerance: float, description: str) -> Point:
        x, y, z = self._get_position(cell, self._route.height)
        return Point(x=x, y=y, z=z, tolerance=tolerance, description=description)


def _create_rng(seed_text: str | None, default_seed: int) -> JavaRandom:
    fixed_seed = parse_fixed_seed(seed_text)
    return JavaRandom(default_seed if fixed_seed is None else fixed_seed)


def _sample_attributes(choice: BlockChoice | ItemSpec, rng: JavaRandom) -> tuple[str, str | None, str | None]:
    """Return a random type, colour and variant from those that `choice` lists."""

    def choose_option(options: Sequence[str]) -> str | None:
        return options[rng.next_int(len(options))] if options else None

    return choose_option(choice.type) or "air", choose_option(choice.colour), choose_option(choice.variant)


def _sample_block(choice: BlockChoice, rng: JavaRandom) -> int:
    name, colour, variant = _sample_attributes(choice, rng)
    return get_block_state(name, variant, colour)
