"""Treechop's eight actions: key states and camera rotations that are repeated on every tick of a step."""

import math
from typing import NamedTuple

ACTION_REPEAT = 5  # ticks per step
TURN_DEGREES = 10  # per tick
KEYS = ("attack", "forward", "jump")


class TreechopAction(NamedTuple):
    """The key states and the camera rotation of one tick.

    Attributes:
        keys: The keys that are held down. The others are released.
        pitch: The camera's rotation downwards, in degrees.
        yaw: The camera's rotation to the right, in degrees.
        pitch_range: The open interval of camera pitches outside which the tick is a no-op.
    """

    keys: tuple[str, ...] = ()
    pitch: int = 0
    yaw: int = 0
    pitch_range: tuple[float, float] = (-math.inf, math.inf)

    def get_tick_action(self, current_pitch: float) -> "TreechopAction":
        """Return the action that is executed on a tick that starts at `current_pitch`."""
        min_pitch, max_pitch = self.pitch_range
        return self if min_pitch < current_pitch < max_pitch else NO_OP

    def get_key_commands(self) -> tuple[str, ...]:
        """Return the commands that press or release each key."""
        return tuple(f"{key} {int(key in self.keys)}" for key in KEYS)

    def get_commands(self) -> tuple[str, ...]:
        """Return the commands for the keys and the camera, in MineRL's dialect."""
        camera_commands = [f"camera {self.pitch} {self.yaw}"] if self.pitch or self.yaw else []
        return (*self.get_key_commands(), *camera_commands)


NO_OP = TreechopAction()


def create_actions(held_attack: bool = True) -> tuple[TreechopAction, ...]:
    """Create the eight actions. With `held_attack`, the move and look actions also attack."""
    held_keys = ("attack",) if held_attack else ()
    return (
        TreechopAction(("attack",)),
        TreechopAction((*held_keys, "forward")),
        TreechopAction((*held_keys, "forward", "jump")),
        # The range is checked before the rotation, so the pitch stops at 90 degrees up and 50 down.
        TreechopAction(held_keys, pitch=-TURN_DEGREES, pitch_range=(-85, math.inf)),
        TreechopAction(held_keys, pitch=TURN_DEGREES, pitch_range=(-math.inf, 45)),
        TreechopAction(held_keys, yaw=TURN_DEGREES),
        TreechopAction(held_keys, yaw=-TURN_DEGREES),
        NO_OP,
    )
