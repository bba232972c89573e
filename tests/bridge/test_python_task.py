"""What a `PythonTask` receives from its client."""

from gymnasium.spaces import Box
from support.games import DISCRETE, create_flat_xml, draw_block

from blockstep.bridge.python_task import PythonTask
from blockstep.tasks.spec import TaskSpec


class VideoOnlyTask(PythonTask):
    actions = ("turn 1",)
    observation_space = Box(0, 255, (12, 16, 3), "uint8")

    def xml(self, seed):
        video = "<VideoProducer><Width>16</Width><Height>12</Height></VideoProducer>"
        return create_flat_xml(DISCRETE + video, draw_block("gold_block", 0, 5, 1))

    def observe(self, client_step):
        return client_step.frame


def test_task_without_observation_handlers_receives_each_new_frame():
    env = VideoOnlyTask(TaskSpec("video_only.py")).single_env()
    first_frame, _ = env.reset(seed=0)
    assert (env.step(0)[0] != first_frame).any()
