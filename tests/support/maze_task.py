"""A `PythonTask` whose mission is a random maze."""

from gymnasium.spaces import Box
from support.task_cases import MISSION_DIRECTORY

from blockstep.bridge.python_task import PythonTask


class Maze(PythonTask):
    actions = ("movenorth 1", "movesouth 1", "movewest 1", "moveeast 1")
    observation_space = Box(-10, 10, (2,))

    def xml(self, seed):
        return (MISSION_DIRECTORY / "maze.xml").read_text()

    def observe(self, client_step):
        return [client_step.observation["XPos"], client_step.observation["ZPos"]]
