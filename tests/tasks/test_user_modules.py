"""A user's task file may derive from `Task` directly, instead of from `PythonTask`."""

import numpy as np

from blockstep.bridge.envs import open_env, open_envs
from blockstep.tasks.registry import find_task

TASK_FILE = """
from blockstep.tasks.registry import find_task
from blockstep.tasks.task import Task


class SizedSnake(Task):
    def __init__(self, spec):
        self.spec = spec
        self.snake = find_task("snake", {"size": spec.options.size, "layout_seed": spec.options.layout_seed})
        self.observation_space = self.snake.observation_space
        self.action_space = self.snake.action_space

    def mission(self, seed):
        return self.snake.mission(seed)

    def commands(self, action):
        return self.snake.commands(action)

    def vector_env(self, num_envs):
        return self.snake.vector_env(num_envs)

    def client_env(self, client):
        return self.snake.client_env(client)
"""


def test_task_subclass_needs_only_the_four_abstract_methods(tmp_path):
    path = tmp_path / "sized_snake.py"
    path.write_text(TASK_FILE)
    task = find_task(str(path), {"size": 4, "layout_seed": 1})
    assert task.as_minecraft_task() is task
    assert task.observation_space.shape == (3, 9, 9)

    expected, _ = open_env(task, "embedded").reset(seed=0)
    client_env = open_env(task, "embedded", video_size=(16, 16))
    np.testing.assert_array_equal(client_env.reset(seed=5)[0], expected)
    assert client_env.get_client_step().frame.shape == (16, 16, 3)
    np.testing.assert_array_equal(open_envs(task, ["embedded"], 2).reset(seed=9)[0], [expected] * 2)
