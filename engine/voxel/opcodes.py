"""The engine's command set: control indices, opcodes and verbs.

A command is an opcode, the index of the verb that it was parsed from, and the operands `a`, `b` and `c`.
"""

from blockstep.engine.voxel.constants import HOTBAR_SLOT_COUNT
from blockstep.mission_xml.elements.commands import CommandHandler

# Indices into an agent's `controls`. An axis has a value from -1 to 1, and a key is 0 or 1.
AXIS_MOVE, AXIS_STRAFE, AXIS_TURN, AXIS_PITCH = range(4)
KEY_FORWARD, KEY_BACK, KEY_LEFT, KEY_RIGHT, KEY_JUMP, KEY_SNEAK, KEY_SPRINT = range(4, 11)
# The keys from KEY_ATTACK on need the interaction kernel.
KEY_ATTACK, KEY_USE, KEY_DROP, KEY_SWAP_HANDS, KEY_PICK_ITEM, KEY_FIRST_HOTBAR = range(11, 17)
CONTROL_COUNT = KEY_FIRST_HOTBAR + HOTBAR_SLOT_COUNT

# Control flow within a script.
OP_END = 0
OP_SKIP_IF_CONTROL = 1  # skip the next `c` commands if control `a` has the value `b`
OP_SKIP_IF_PITCH = 2  # skip the next `c` commands if `a` < pitch < `b`

OP_NOOP = 3  # has no effect in the kernel, but counts as a handled command
OP_SET_CONTROL = 4  # set control `a` to `b`
OP_TELEPORT = 5  # move to (`a`, `b`, `c`); a NaN coordinate is left unchanged
OP_SET_ROTATION = 6  # set the yaw to `a` and the pitch to `b`; a NaN angle is left unchanged
OP_ROTATE = 7  # add `a` to the yaw and `b` to the pitch, and scroll the hotbar by `c` slots

# Discrete movement.
OP_MOVE_COMPASS = 8  # move by `a` along x and `b` along z; jump if `c`
OP_MOVE_RELATIVE = 9  # move by `a` forwards, or to the right if `b`; jump if `c`
OP_TURN = 10  # turn by `a` times 90 degrees
OP_LOOK = 11  # change the pitch by `a` times 45 degrees

# The opcodes from OP_ATTACK on run in the interaction kernel.
OP_ATTACK = 12  # break the targeted block instantly
OP_USE = 13  # place the held block; jump if `c`
OP_DISCARD = 14  # throw one of the held items
OP_CRAFT = 15  # craft item `a`, comparing the bits of the item code that are in mask `b`
OP_PLACE = 16  # place item `a` from any slot; if `c`, the command is unhandled when no slot has the item
OP_GIVE = 17  # add `b` of item `a` to the inventory
OP_ITEM_EVENT = 18  # notify the rules that the count of item `a` changed by `b`
OP_CHAT_EVENT = 19  # notify the rules that a chat message matched pattern `a`
OP_KILL = 20  # kill the entity with index `a`
OP_PROCESS_KEYS = 21  # apply the interaction keys for one tick

_HANDLER_VERBS = [verb.lower() for handler in CommandHandler.__subclasses__() for verb in handler.verbs]
VERBS = tuple(dict.fromkeys([*_HANDLER_VERBS, "camera", "pause"]))
NO_VERB = -1  # marks a command that the engine issued, which no reward or quota counts
