"""Helpers for grid task tests: a scripted policy with access to the layout, and an observation decoder."""

from collections import deque

import numpy as np

from blockstep.engine.grid.room_layout import BLOCKING, DIAMOND, FREE

STAY, UP, DOWN, LEFT, RIGHT = range(5)
ACTION_OFFSETS = {UP: (0, -1), DOWN: (0, 1), LEFT: (-1, 0), RIGHT: (1, 0)}


class NearestDiamondPolicy:
    """A policy that follows a breadth-first path to the nearest diamond and ignores zombies."""

    def __init__(self, task, seed):
        floor, start, _ = task.generate_layout(seed)
        self._floor = floor.ravel().tolist()
        self._cell = task.get_cell_index(*start)
        self._index_offsets = {
            action: dz * floor.shape[1] + dx for action, (dx, dz) in ACTION_OFFSETS.items()
        }

    def act(self):
        """Return the next action, and update the internal state as if it had been taken."""
        queue = deque([(self._cell, STAY)])
        visited = {self._cell}
        while queue:
            cell, first_action = queue.popleft()
            if self._floor[cell] == DIAMOND:
                self._cell += self._index_offsets[first_action]
                self._floor[self._cell] = FREE
                return first_action
            for action, offset in self._index_offsets.items():
                if cell + offset not in visited and not self._floor[cell + offset] & BLOCKING:
                    visited.add(cell + offset)
                    queue.append((cell + offset, first_action or action))
        return STAY


def get_layer_cells(task, observation, name):
    """Return the nonzero cells of the layer `name` as `{(x, z): value}`, relative to the agent."""
    plane = observation[task.layers.index(name)]
    radius = len(plane) // 2
    return {(x - radius, z - radius): int(plane[z, x]) for z, x in np.argwhere(plane).tolist()}
