"""Level 1-1 of Super Mario Bros., as in Muscoi's A3C thesis. The game comes from gym-super-mario-bros."""

from importlib.util import find_spec

import numpy as np
from gymnasium.spaces import Discrete

from blockstep.errors import UsageError
from blockstep.tasks.external.task import ExternalEnv, ExternalTask
from blockstep.tasks.frames import STACK_SIZE, create_stack_space, stack_frames
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import Array, EnvStep, Info, TaskEnv
from blockstep.tasks.wrappers import TruncateOnStall

PACKAGE = "gym_super_mario_bros"

# The joypad's button bits.
JUMP = 0x01
RUN = 0x02
LEFT = 0x40
RIGHT = 0x80
ACTION_BUTTONS = (0, RIGHT, RIGHT | JUMP, RIGHT | RUN, RIGHT | JUMP | RUN, JUMP, LEFT)
FRAMES_PER_STEP = 5
MAX_STALL_STEPS = 100  # stuck at a pipe, Mario would otherwise wait about 2,000 steps for the timer
SKY_PIXEL = (100, 128)  # the row and the column of a pixel that shows the sky in the first frame

MAX_SPEED = 5  # pixels per frame; a larger displacement is a scene change
FRAME_REWARD_LIMIT = 15
DEATH_REWARD = -25  # before clipping to FRAME_REWARD_LIMIT
FLAG_REWARD = 500
FAILURE_REWARD = -50

START_DELAY_COUNT = 16  # distinct numbers of no-op frames at the start, for each of training and evaluation
START_ACTION_COUNT = 4
FIRST_TRAINING_SEED = 2**32  # the command line accepts only smaller seeds

# Addresses in the console's RAM, and the values of interest.
X_PAGE_ADDRESS = 0x6D
X_OFFSET_ADDRESS = 0x86
Y_PAGE_ADDRESS = 0xB5
TIMER_DIGIT_ADDRESSES = slice(0x7F8, 0x7FB)
PLAYER_STATE_ADDRESS = 0x0E
DEAD_STATES = (0x06, 0x0B)  # dead and dying
MOVEMENT_STATE_ADDRESS = 0x1D
CLIMBING_STATE = 3  # in level 1-1, only the flagpole can be climbed


class Mario(ExternalTask):
    """The `mario` task. A step holds its buttons for five frames, and observes the last four."""

    evaluation_episodes = 50

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec
        self.observation_space = create_stack_space()
        self.action_space = Discrete(len(ACTION_BUTTONS))

    def reward_unit(self) -> float:
        """Return the approximate reward of one step at full speed."""
        return 15.0

    def require_installed(self) -> None:
        if not find_spec(PACKAGE):
            raise UsageError(
                "Mario requires optional dependencies. "
                "On Python 3.13 or later: pip install 'blockstep[mario]'. "
                "On an older version: run `make mario`, then add --python .venv-mario/bin/python."
            )

    def with_stall_limit(self) -> "Mario":
        return _StallLimitedMario(self.spec)

    def single_env(self) -> TaskEnv:
        return MarioEnv(self)


class _StallLimitedMario(Mario):
    def single_env(self) -> TaskEnv:
        return TruncateOnStall(super().single_env(), MAX_STALL_STEPS)


class NesEmulator:
    """One emulator instance. Envs cannot share one, because its saved states omit a partly read joypad."""

    def __init__(self) -> None:
        from gym_super_mario_bros import SuperMarioBrosEnv

        self._env = SuperMarioBrosEnv(target=(1, 1))
        self._ram = memoryview(self._env.ram)
        self._sky_intensity = self._env.observation("grayscale")[SKY_PIXEL]
        # The package's `step` also rewards coins, score and power-ups, which the thesis' version did not.
        self.advance_frame = self._env._frame_advance

    def reset(self) -> None:
        self._env.reset()

    def read_x_position(self) -> int:
        """Return the distance from the level's left edge in pixels. It can be slightly negative."""
        return int.from_bytes((self._ram[X_PAGE_ADDRESS], self._ram[X_OFFSET_ADDRESS]), signed=True)

    def read_timer(self) -> int:
        hundreds, tens, ones = self._ram[TIMER_DIGIT_ADDRESSES]
        return 100 * hundreds + 10 * tens + ones

    def is_dead(self) -> bool:
        is_below_screen = self._ram[Y_PAGE_ADDRESS] > 1
        return self._ram[PLAYER_STATE_ADDRESS] in DEAD_STATES or is_below_screen

    def has_reached_flag(self) -> bool:
        return self._ram[MOVEMENT_STATE_ADDRESS] == CLIMBING_STATE

    def capture_frame(self) -> Array:
        """Return the greyscale screen with a black sky, as in the thesis' simplified graphics.

        In greyscale, Mario has almost the same intensity as the sky.
        """
        frame: Array = self._env.observation("grayscale")
        frame *= (frame != self._sky_intensity).view(np.uint8)
        return frame


class MarioEnv(ExternalEnv):
    """One Mario env. Its score is the greatest x position that the episode has reached."""

    def __init__(self, task: Mario) -> None:
        super().__init__(task)
        task.require_installed()
        self._emulator = NesEmulator()
        self._max_x_position = 0

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        delay_frames, actions = sample_start_sequence(seed)
        self._emulator.reset()
        self._max_x_position = 0
        for _ in range(delay_frames):
            self._emulator.advance_frame(0)
        for action in actions:
            observation, *_, info = self.step(action)
        return observation, info

    def step(self, action: int) -> EnvStep:
        emulator = self._emulator
        buttons = ACTION_BUTTONS[self.validate_action(action)]
        reward = 0
        frames = []
        for frame_index in range(FRAMES_PER_STEP):
            previous_x = emulator.read_x_position()
            previous_timer = emulator.read_timer()
            emulator.advance_frame(buttons)
            x_position = emulator.read_x_position()
            is_dead = emulator.is_dead()
            success = emulator.has_reached_flag()
            terminated = is_dead or success
            timer_change = emulator.read_timer() - previous_timer
            reward += _compute_frame_reward(x_position - previous_x, timer_change, is_dead)
            self._max_x_position = max(self._max_x_position, x_position)
            if terminated or frame_index >= FRAMES_PER_STEP - STACK_SIZE:
                frames.append(emulator.capture_frame())
            if terminated:
                reward += FLAG_REWARD if success else FAILURE_REWARD
                break
        info = self.create_info(float(self._max_x_position), success)
        return stack_frames(frames), float(reward), terminated, False, info


def sample_start_sequence(seed: int) -> tuple[int, list[int]]:
    """Return the number of no-op frames and the random actions that randomise the deterministic level.

    The number is odd in training and even in evaluation, so the two never share a start state.
    """
    rng = np.random.default_rng(seed)
    delay_frames = 2 * int(rng.integers(START_DELAY_COUNT)) + (seed >= FIRST_TRAINING_SEED)
    return delay_frames, rng.integers(len(ACTION_BUTTONS), size=START_ACTION_COUNT).tolist()


def _compute_frame_reward(displacement: int, timer_change: int, is_dead: bool) -> int:
    progress_reward = displacement if abs(displacement) <= MAX_SPEED else 0
    reward = progress_reward + min(timer_change, 0) + (DEATH_REWARD if is_dead else 0)
    return max(-FRAME_REWARD_LIMIT, min(reward, FRAME_REWARD_LIMIT))
