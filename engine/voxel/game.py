"""A single-agent simulation with the Malmo mod's interface: text commands in, JSON observations out."""

import re
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.seeds import SEED_LIMIT
from blockstep.engine.voxel.constants import DISTANCE_KINDS, REMOVED
from blockstep.engine.voxel.initial_state import create_block_entities
from blockstep.engine.voxel.inventory_commands import INVENTORY_VERBS, InventoryCommandHandler
from blockstep.engine.voxel.observations.observer import ItemStack, JsonObject, ObservationBuilder
from blockstep.engine.voxel.opcodes import NO_VERB, OP_CHAT_EVENT
from blockstep.engine.voxel.player.commands import CommandParser, EngineCommand, split_command
from blockstep.engine.voxel.player.scripts import create_script_table
from blockstep.engine.voxel.simulation import SimulationBatch
from blockstep.engine.voxel.slash_commands import SlashCommandInterpreter
from blockstep.engine.voxel.state import COMMAND
from blockstep.engine.voxel.tick import step_batch
from blockstep.mission_xml.elements.observations import ObservationFromChat, ObservationFromRecentCommands
from blockstep.mission_xml.elements.rewards import RewardForSendingMatchingChatMessage
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.pose import Pose
from blockstep.mission_xml.rewards import add_rewards

if TYPE_CHECKING:
    from blockstep.engine.voxel.render.renderer import Renderer

# The fields that carry over into the next mission when the world is reused.
_INHERITED_GAME_RULES = ("difficulty", "has_natural_regeneration", "has_tile_drops", "has_mob_loot")
_INHERITED_STATISTICS = ("travelled_cm", "distances_cm", "damage_taken", "damage_dealt", "kill_count")

_COMMANDS_KEY = "CommandsSinceLastObservation"
_CHAT_KEY = "Chat"
_MESSAGE_HANDLERS = {_COMMANDS_KEY: ObservationFromRecentCommands, _CHAT_KEY: ObservationFromChat}
_EMPTY_SCRIPTS = create_script_table([[]])
_FIRST_INDEX = np.zeros(1, np.int64)


class Game:
    """One episode of a mission.

    To reproduce the mod's loop, call `tick`, stop if `ending` is set, call `observe` and `pop_rewards`, and
    then call `run_command` for each command.

    If the mod would reuse the world of the `previous` game, this game inherits its blocks, entities,
    containers, game rules and statistics.
    """

    def __init__(self, mission: Mission, seed: int, previous: "Game | None" = None) -> None:
        self.mission = mission
        self.ending: MissionEnded | None = None
        if previous and not _reuses_world(mission, previous.mission):
            previous = None
        seed %= SEED_LIMIT
        batch = SimulationBatch(mission, 1, previous._batch if previous else None)
        batch.enable_interaction()
        batch.enable_mobs()
        batch.request_reset(_FIRST_INDEX, np.array([seed]))
        self._batch: SimulationBatch = batch
        self._observer: ObservationBuilder = ObservationBuilder(batch, 0)
        self._world = self._observer.world
        self._agent = self._observer.agent
        self._rule_table = batch.rule_tables[0]
        if previous:
            self._inherit_state(previous)
        inherited = previous._batch.get_block_entities(0) if previous else ()
        batch.set_initial_block_entities(0, create_block_entities(mission, batch.scenes[0], inherited))
        step_batch(batch.worlds, _EMPTY_SCRIPTS, _FIRST_INDEX, 0, False)

        self._parse_command = lru_cache(256)(CommandParser(mission).parse_command)
        # A bound method would form a reference cycle, keeping the world alive until a garbage collection.
        self._execute = partial(_execute_command, batch.worlds, self._agent, np.zeros((1, 1), COMMAND))
        self._slash_commands = SlashCommandInterpreter(batch, self._observer, self._execute, seed)
        self._inventory_commands = InventoryCommandHandler(self._observer, self._execute)
        self._chat_patterns = _compile_chat_patterns(mission)
        self._rewards: dict[int, float] = {}
        self._messages: dict[str, list[str]] = {}
        self._message_keys = {key for key, handler in _MESSAGE_HANDLERS.items() if mission.find(handler)}

    def run_command(self, text: str) -> bool:
        """Run a text command immediately, and return whether a command handler accepted it."""
        command = self._parse_command(text)
        if command is None or self.ending:
            return False
        verb, argument = split_command(text)
        update_inventory = None
        if verb in INVENTORY_VERBS:
            update_inventory = self._inventory_commands.prepare_command(verb, argument)
            if update_inventory is None:
                return False
        if not self._execute(command):
            return False
        if update_inventory:
            update_inventory()
        elif verb in ("chat", "quit"):
            self._send_chat(argument if verb == "chat" else "Quitting mission")
        self._queue_message(_COMMANDS_KEY, f"{verb} {argument}")
        return True

    def tick(self, until_landed: bool = False) -> None:
        """Advance by one tick or, with `until_landed`, until the player lands. This may set `ending`."""
        if self.ending:
            return
        step_batch(self._batch.worlds, _EMPTY_SCRIPTS, _FIRST_INDEX, 1, until_landed)
        rewards, self.ending = self._rule_table.get_step_outcome(self._agent)
        if not self.ending:
            add_rewards(self._rewards, rewards)

    def observe(self) -> JsonObject:
        """Return the observation handlers' JSON. Each command and chat message is reported only once."""
        messages = self._messages
        self._messages = {}
        return self._observer.observe() | messages

    def pop_rewards(self) -> dict[int, float]:
        """Return the rewards since the last call, by dimension. The final tick's are in `ending.rewards`."""
        rewards = self._rewards
        self._rewards = {}
        return rewards

    def render_frame(self, width: int | None = None, height: int | None = None) -> NDArray[np.uint8]:
        """Return an RGB frame, top row first, with a depth channel if the VideoProducer requests one.

        The default size is that of the VideoProducer.
        """
        return self._renderer.render_frames(width, height)[0]  # type: ignore[no-any-return]

    def render_depth(self, width: int, height: int) -> NDArray[np.float32]:
        """Return a depth map, in blocks."""
        return self._renderer.render_depth(width, height)

    def get_stats(self) -> JsonObject:
        """Return the JSON of ObservationFromFullStats, even if the mission does not have that handler."""
        return self._observer.get_stats()

    def get_inventory(self) -> list[ItemStack]:
        """Return the stack in each inventory slot."""
        return self._observer.get_inventory()

    def get_distances(self) -> dict[str, int]:
        """Return the centimetres travelled for each of `DISTANCE_KINDS`."""
        return dict(zip(DISTANCE_KINDS, self._agent["distances_cm"].tolist(), strict=True))

    @property
    def pose(self) -> Pose:
        return self._observer.pose

    @property
    def ticks(self) -> int:
        return int(self._world["tick_count"])

    @property
    def selected_slot(self) -> int:
        return int(self._agent["selected_slot"])

    @property
    def saturation(self) -> float:
        return float(self._agent["saturation"])

    @cached_property
    def _renderer(self) -> "Renderer":
        from blockstep.engine.voxel.render.renderer import Renderer  # slow to import, and often unused

        return Renderer(self._batch)

    def _send_chat(self, message: str) -> None:
        for index, pattern in enumerate(self._chat_patterns):
            if pattern.fullmatch(message):
                self._execute(EngineCommand(OP_CHAT_EVENT, NO_VERB, index))
        if message.lstrip().startswith("/"):
            self._slash_commands.run(message.lstrip()[1:])
        else:
            self._queue_message(_CHAT_KEY, f"<{self.mission.agent.name}> {message}")

    def _queue_message(self, key: str, message: str) -> None:
        if key in self._message_keys:
            self._messages.setdefault(key, []).append(message)

    def _inherit_state(self, previous: "Game") -> None:
        """Copy the entities, game rules, statistics and inventory of `previous` into the initial state."""
        batch = self._batch
        scene = batch.scenes[0]
        old_entities = previous._batch.get_entities(0)
        is_kept = [
            entity["kind"] != REMOVED and not scene.is_entity_cleared(entity["x"], entity["y"], entity["z"])
            for entity in old_entities
        ]
        drawn_entities = batch.initial_entities[0].copy()
        drawn_entities["serial"] += previous._world["next_serial"]
        entities = np.concatenate([old_entities[is_kept], drawn_entities], dtype=drawn_entities.dtype)
        batch.set_initial_entities(0, entities)
        self._observer.custom_names |= previous._observer.custom_names

        world = batch.initial_worlds[0]
        world["next_serial"] += previous._world["next_serial"]
        world["total_time"] = previous._world["total_time"]
        for field in _INHERITED_GAME_RULES:
            world[field] = previous._world[field]

        agent = batch.initial_agents[0, 0]
        for field in _INHERITED_STATISTICS:
            agent[field] = previous._agent[field]
        if previous._agent["entity"]["health"] > 0:
            agent["time_alive"] = previous._agent["time_alive"]
            if self.mission.agent.start.inventory is None:
                agent["inventory"] = previous._agent["inventory"]
                agent["selected_slot"] = previous._agent["selected_slot"]


def _execute_command(
    worlds: NDArray[np.void], agent: np.void, scripts: NDArray[np.void], command: EngineCommand
) -> bool:
    """Execute `command` without ticking, and return whether it was handled. `scripts` is a 1x1 buffer."""
    scripts[0, 0] = command
    step_batch(worlds, scripts, _FIRST_INDEX, 0, False)
    return bool(agent["is_command_handled"])


def _reuses_world(mission: Mission, previous: Mission) -> bool:
    generator = mission.generator
    is_same_generator = type(generator) is type(previous.generator) and all(
        getattr(generator, setting, None) == getattr(previous.generator, setting, None)
        for setting in ("generator_string", "generator_options", "biome")
    )
    return is_same_generator and not generator.force_reset and mission.agent.name == previous.agent.name


def _compile_chat_patterns(mission: Mission) -> list[re.Pattern[str]]:
    handler = mission.find(RewardForSendingMatchingChatMessage)
    return [re.compile(match.regex, re.IGNORECASE) for match in handler.matches] if handler else []
