"""A change to seeded episodes requires a new ENGINE_VERSION, which `replay` relies on."""

import json
import random
import zlib

from support.games import CONTINUOUS, DISCRETE, NEARBY, create_game
from support.missions import draw_cuboid

from blockstep.engine.version import ENGINE_VERSION

CHECKSUMS = {2: 2560739235}  # by engine version; never change that of a released version
HANDLERS = f"""<ObservationFromFullStats/><ObservationFromHotBar/>{NEARBY}<InventoryCommands/>
    <RewardForTouchingBlockType><Block type="grass" reward="1" behaviour="oncePerBlock"/>
    <Block type="sand" reward="2" behaviour="oncePerTimeSpan"/></RewardForTouchingBlockType>
    <RewardForCollectingItem><Item type="apple dirt" reward="4"/></RewardForCollectingItem>"""
WORLD = (
    draw_cuboid("sand", -2, 3, 1, 2, 3, 1),
    draw_cuboid("dirt", -3, 4, 3, 3, 4, 3),
    draw_cuboid("air", 2, 2, -2, 3, 3, 0),
    '<DrawItem type="apple" x="1" y="4" z="1"/>' * 3,
    '<DrawEntity type="Pig" x="-4.5" y="4" z="0.5"/>',
)
SHARED_COMMANDS = ["move 1", "move -1", "strafe 1", "turn 1", "attack 1", "use 1", "discardCurrentItem"]
COMMANDS = {
    DISCRETE: [*SHARED_COMMANDS, "look 1", "look -1", "jumpmove 1"],
    CONTINUOUS: [*SHARED_COMMANDS, "turn 0", "pitch 0.2", "pitch 0", "jump 1", "jump 0", "use 0"],
}


def iter_episode_steps(movement):
    game = create_game(movement + HANDLERS, *WORLD, inventory=[("dirt", 32)], seed=1)
    rng = random.Random(1)
    for _ in range(100):
        game.run_command(COMMANDS[movement][int(rng.random() * len(COMMANDS[movement]))])
        game.tick()
        game.tick()
        observation = game.observe()
        entities = [[entity[key] for key in ("name", "x", "y", "z")] for entity in observation["near"]]
        keys = ("XPos", "YPos", "ZPos", "Yaw", "Pitch", "Life", "DistanceTravelled", "Hotbar_0_size")
        yield [observation[key] for key in keys], entities, sum(game.pop_rewards().values())


def test_seeded_episodes_match_the_engine_version_checksum():
    text = json.dumps([list(iter_episode_steps(movement)) for movement in COMMANDS])
    # Rounding hides the last digits, which differ between processors. The offset avoids ties at halves.
    rounded = json.loads(text, parse_float=lambda number: round(float(number) * 100 + 0.123))
    checksum = zlib.crc32(json.dumps(rounded).encode())
    assert CHECKSUMS.get(ENGINE_VERSION) == checksum, (
        f"The episodes have checksum {checksum}. Increase ENGINE_VERSION, and add the checksum to CHECKSUMS."
    )
