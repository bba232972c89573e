"""The triggers and modes of reward and quit rules."""

from blockstep.mission_xml.limits import MAX_QUIT_HANDLERS

# A rule table is sorted by trigger, and the evaluation loops rely on this order.
# These triggers are checked on every tick.
TRIGGER_TOUCH, TRIGGER_POSITION, TRIGGER_MAZE_GOAL, TRIGGER_TICK, TRIGGER_COMPASS_DISTANCE = range(5)
TRIGGER_AGENT_TIME_UP, TRIGGER_DEATH, TRIGGER_SERVER_TIME_UP = range(5, 8)
# These triggers count events.
TRIGGER_COMMAND, TRIGGER_COLLECT, TRIGGER_DISCARD, TRIGGER_POSSESS = range(8, 12)
TRIGGER_CRAFT, TRIGGER_DAMAGE, TRIGGER_CHAT = range(12, 15)
TRIGGER_COUNT = 15

# The modes of touch and position rules.
ALWAYS, ONCE, ONCE_PER_BLOCK, ONCE_PER_SPAN = range(4)
# The modes of rules that count events. Tick and compass rules use `mission_xml.rewards.DENSITY_CODES`.
PER_UNIT, PER_BATCH, ON_REACHING, ON_FIRST_REACHING, UP_TO_AMOUNT, PER_NEW_MULTIPLE = range(6)

QUIT_HANDLER_COUNT = MAX_QUIT_HANDLERS + 3  # plus one each for a maze's goal, death and the server
NO_QUIT_HANDLER = -1  # marks a reward rule
