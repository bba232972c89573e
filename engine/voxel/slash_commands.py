"""The slash commands that missions send by chat, in the syntax of Minecraft 1.11."""

import math
import re
from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import (
    ARMOUR_SLOT_NAMES,
    DIFFICULTIES,
    DROP,
    GAME_MODES,
    HOTBAR_SLOT_COUNT,
    MAIN_SLOT_COUNT,
    OFF_HAND_SLOT,
    PLAYER,
)
from blockstep.engine.voxel.content.blocks import AIR, BLOCK_IDS
from blockstep.engine.voxel.content.items import ITEM_IDS
from blockstep.engine.voxel.content.mobs import get_entity_template
from blockstep.engine.voxel.entities.storage import add_entity
from blockstep.engine.voxel.initial_state import MAX_STACK_SIZE
from blockstep.engine.voxel.observations.observer import ObservationBuilder
from blockstep.engine.voxel.opcodes import NO_VERB, OP_GIVE, OP_KILL, OP_SET_ROTATION, OP_TELEPORT
from blockstep.engine.voxel.player.commands import EngineCommand, parse_float
from blockstep.engine.voxel.simulation import SimulationBatch
from blockstep.engine.voxel.target_selectors import parse_entity_type, select_entities
from blockstep.engine.voxel.world.storage import WORLD_HEIGHT, fill_blocks, get_block, set_block
from blockstep.errors import UsageError
from blockstep.mission_xml.limits import MAX_ENTITY_SPEED
from blockstep.mission_xml.pose import Pose

MAX_MESSAGE_LENGTH = 256
MAX_FILL_VOLUME = 32_768  # blocks
MAX_ITEM_COUNT = 127  # the Count tag is a signed byte

_TIMES_OF_DAY = {"day": 1000, "night": 13_000}
_FIELDS_BY_GAME_RULE = {
    "naturalRegeneration": "has_natural_regeneration",
    "doDaylightCycle": "has_daylight_cycle",
    "doTileDrops": "has_tile_drops",
    "doMobLoot": "has_mob_loot",
}
_FIELDS_BY_BOOLEAN_TAG = {"NoAI": "no_ai", "NoGravity": "no_gravity", "Invulnerable": "invulnerable"}
# Matches the `name:value` pairs of an NBT data tag, at any depth. A value is a string, a list or a scalar.
_TAG_PATTERN = re.compile(r'(\w+)\s*:\s*("[^"]*"|\[[^\]{]*\]|[^,{}\[]+)')
_SLOTS_BY_NAME = {
    **{f"slot.hotbar.{slot}": slot for slot in range(HOTBAR_SLOT_COUNT)},
    **{
        f"slot.inventory.{slot - HOTBAR_SLOT_COUNT}": slot
        for slot in range(HOTBAR_SLOT_COUNT, MAIN_SLOT_COUNT)
    },
    **{f"slot.armor.{name}": slot for slot, name in enumerate(ARMOUR_SLOT_NAMES, MAIN_SLOT_COUNT)},
    "slot.weapon.offhand": OFF_HAND_SLOT,
}


class SlashCommandInterpreter:
    """Runs slash commands in the first env of a batch. `execute` runs an engine command.

    The command `/name` is implemented by the method `do_name`, whose parameters are the command's words.
    """

    def __init__(
        self,
        batch: SimulationBatch,
        observer: ObservationBuilder,
        execute: Callable[[EngineCommand], bool],
        seed: int,
    ) -> None:
        self._batch = batch
        self._observer = observer
        self._execute = execute
        self._world = observer.world
        self._agent = observer.agent
        self._blocks = batch.world_builder.array[0]
        self._rng = Random(seed)
        self._tags: dict[str, str] = {}  # the data tag of the current command

    def run(self, line: str) -> None:
        """Run `line`, which has no leading slash. As in Minecraft, an invalid command has no effect."""
        words, brace, data_tag = line[:MAX_MESSAGE_LENGTH].partition("{")
        name, *arguments = words.split() or [""]
        self._tags = dict(_TAG_PATTERN.findall(brace + data_tag))
        method = getattr(self, f"do_{name.lower()}", None)
        try:
            if method:
                method(*arguments)
        except UsageError:  # the command is valid, but exceeds one of the engine's limits
            raise
        except (ValueError, LookupError, TypeError, OverflowError):
            return

    def do_setblock(self, x: str, y: str, z: str, name: str, data: str = "0", mode: str = "replace") -> None:
        self.do_fill(x, y, z, x, y, z, name, data, mode)

    def do_fill(self, *words: str) -> None:
        """Run `/fill x1 y1 z1 x2 y2 z2 block [data] [mode] [replaced_block] [replaced_data]`."""
        player = self._observer.player
        corners = np.floor([_parse_position(words[:3], player), _parse_position(words[3:6], player)])
        low, high = corners.min(0).astype(int), corners.max(0).astype(int)
        block = _parse_code(BLOCK_IDS, *words[6:8])
        mode = words[8] if len(words) > 8 else "replace"
        if math.prod((high - low + 1).tolist()) > MAX_FILL_VOLUME or low[1] < 0 or high[1] >= WORLD_HEIGHT:
            return
        replaced_block = (
            _parse_code(BLOCK_IDS, *words[9:11]) if words[9:] else AIR if mode == "keep" else None
        )
        if replaced_block is None and mode not in ("hollow", "outline"):
            fill_blocks(self._blocks, low[0], low[1], low[2], high[0], high[1], high[2], block)
            return

        ignored_bits = 4 if words[10:11] in ((), ("-1",)) else 0  # the metadata, unless it is specified
        for offset in np.ndindex(*(high - low + 1)):
            x, y, z = position = low + offset
            if replaced_block is not None:
                if get_block(self._blocks, x, y, z) >> ignored_bits == replaced_block >> ignored_bits:
                    set_block(self._blocks, x, y, z, block)
            elif (position == low).any() or (position == high).any():
                set_block(self._blocks, x, y, z, block)
            elif mode == "hollow":
                set_block(self._blocks, x, y, z, AIR)

    def do_summon(self, entity_id: str, *coordinates: str) -> None:
        template = get_entity_template(parse_entity_type(entity_id)).copy()
        entity = template[0]
        position = _parse_position(coordinates or "~~~", self._observer.player, is_centred=True)
        entity["x"], entity["y"], entity["z"] = position
        if entity["kind"] == DROP:
            metadata = self._tags.get("Damage", "0").rstrip("s")
            entity["code"] = _parse_code(ITEM_IDS, self._tags["id"].strip('"'), metadata)
            entity["count"] = min(max(int(self._tags.get("Count", "1").rstrip("b")), 1), MAX_ITEM_COUNT)
        if entity["kind"] != PLAYER:
            entity["serial"] = self._world["next_serial"]
            self._apply_tags(entity)
            add_entity(self._batch.worlds, 0, template)

    def do_entitydata(self, selector: str) -> None:
        for entity in self._select_entities(selector):
            if entity["kind"] != PLAYER:
                self._apply_tags(entity)

    def do_tp(self, *words: str) -> None:
        """Run `/tp [target] destination_entity` or `/tp [target] x y z [yaw pitch]`."""
        has_target = len(words) in (2, 4, 6)
        destination = words[1:] if has_target else words
        for entity in self._select_entities(words[0] if has_target else "@p"):
            if len(destination) == 1:
                target = self._select_entities(destination[0])[0]
                x, y, z, yaw, pitch = (target[field] for field in Pose._fields)
            else:
                x, y, z = _parse_position(destination[:3], entity, is_centred=True)
                yaw_word, pitch_word = destination[3:] or ("~", "~")
                yaw = _parse_coordinate(yaw_word, entity["yaw"])
                pitch = _parse_coordinate(pitch_word, entity["pitch"])
            if entity["kind"] == PLAYER:
                self._execute(EngineCommand(OP_TELEPORT, NO_VERB, x, y, z))
                self._execute(EngineCommand(OP_SET_ROTATION, NO_VERB, yaw, pitch))
            else:
                entity["x"], entity["y"], entity["z"], entity["yaw"], entity["pitch"] = x, y, z, yaw, pitch
                entity["vx"] = entity["vy"] = entity["vz"] = entity["fall_distance"] = 0
                entity["on_ground"] = False

    do_teleport = do_tp

    def do_kill(self, selector: str = "@p") -> None:
        serials = self._observer.entities["serial"].tolist()
        index_by_serial = {serial: index for index, serial in enumerate(serials)}
        for entity in self._select_entities(selector):
            is_player = entity["kind"] == PLAYER
            index = -1 - int(entity["agent_index"]) if is_player else index_by_serial[entity["serial"]]
            self._execute(EngineCommand(OP_KILL, NO_VERB, index))

    def do_give(self, selector: str, name: str, count: str = "1", data: str = "0") -> None:
        if self._selects_player(selector) and 1 <= int(count) <= MAX_STACK_SIZE:
            self._execute(EngineCommand(OP_GIVE, NO_VERB, _parse_code(ITEM_IDS, name, data), int(count)))

    def do_clear(self, selector: str = "@p", name: str = "") -> None:
        if not self._selects_player(selector):
            return
        inventory = self._agent["inventory"]
        if name:
            inventory[inventory["code"] >> 4 == _parse_code(ITEM_IDS, name) >> 4] = 0
        else:
            inventory[:] = 0

    def do_replaceitem(
        self, _target_type: str, selector: str, slot_name: str, name: str, count: str = "1", data: str = "0"
    ) -> None:
        if self._selects_player(selector) and 1 <= int(count) <= MAX_STACK_SIZE:
            is_main_hand = slot_name == "slot.weapon.mainhand"
            slot = self._agent["selected_slot"] if is_main_hand else _SLOTS_BY_NAME[slot_name]
            code = _parse_code(ITEM_IDS, name, data)
            self._agent["inventory"][slot] = code, int(count) if code else 0, 0

    def do_gamerule(self, rule: str, value: str) -> None:
        self._world[_FIELDS_BY_GAME_RULE[rule]] = {"true": True, "false": False}[value]

    def do_difficulty(self, difficulty: str) -> None:
        self._world["difficulty"] = _parse_choice(difficulty, DIFFICULTIES)

    def do_gamemode(self, mode: str, selector: str = "@p") -> None:
        if self._selects_player(selector):
            self._agent["game_mode"] = _parse_choice(mode, GAME_MODES)

    def do_time(self, operation: str, time: str) -> None:
        base_time = {"set": 0, "add": self._world["time"]}[operation]
        self._world["time"] = base_time + (_TIMES_OF_DAY.get(time) or int(parse_float(time)))

    def do_weather(self, weather: str, _duration: str = "") -> None:
        self._world["is_raining"] = {"clear": False, "rain": True, "thunder": True}[weather]

    def _apply_tags(self, entity: Record) -> None:
        for tag, value in self._tags.items():
            if tag in _FIELDS_BY_BOOLEAN_TAG:
                entity[_FIELDS_BY_BOOLEAN_TAG[tag]] = value.strip() not in ("0", "0b", "false")
            elif tag == "CustomName":
                self._observer.custom_names[int(entity["serial"])] = value.strip().strip('"')
            elif tag == "Health":
                entity["health"] = max(parse_float(value), 0.01)
            elif tag == "Rotation":
                entity["yaw"], entity["pitch"] = _parse_float_list(value)
            elif tag == "Motion":  # Minecraft zeroes a component that is out of range
                velocity = [
                    0 if abs(speed) > MAX_ENTITY_SPEED else speed for speed in _parse_float_list(value)
                ]
                entity["vx"], entity["vy"], entity["vz"] = velocity

    def _select_entities(self, selector: str) -> list[Record]:
        return select_entities(selector, self._observer, self._rng)

    def _selects_player(self, selector: str) -> bool:
        return any(entity["kind"] == PLAYER for entity in self._select_entities(selector))


def _parse_position(words: Sequence[str], origin: Record, is_centred: bool = False) -> list[float]:
    """Parse three coordinates. With `is_centred`, an absolute integer x or z means the block's centre."""
    position = []
    for word, axis in zip(words, "xyz", strict=True):
        offset = 0.5 if is_centred and axis != "y" and word.lstrip("-").isdigit() else 0.0
        position.append(_parse_coordinate(word, origin[axis]) + offset)
    return position


def _parse_coordinate(word: str, origin: float) -> float:
    """Parse a number, relative to `origin` if it starts with `~`. Unlike the mod's, it is a 64-bit float."""
    number = word.removeprefix("~") or "0"
    parse_float(number)  # validates the syntax and the range
    return float(number) + (float(origin) if word.startswith("~") else 0)


def _parse_float_list(text: str) -> list[float]:
    return [parse_float(number) for number in text.strip("[]").split(",")]


def _parse_code(ids: dict[str, int], name: str, data: str = "0") -> int:
    """Return the block state or item code for `name` and the metadata `data`."""
    return ids[name.lower().removeprefix("minecraft:")] << 4 | (int(data) & 15 if data.isdigit() else 0)


def _parse_choice(word: str, names: tuple[str, ...]) -> int:
    """Return the index in `names` that `word` specifies as a number, a name or a prefix of a name."""
    for index, name in enumerate(names):
        if word == str(index) or name.startswith(word.lower()):
            return index
    raise ValueError(f"{word!r} is not one of {names}.")
