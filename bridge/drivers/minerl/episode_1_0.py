"""A mission on MineRL 1.0, which generates its own terrain and accepts only keyboard and mouse input.

It has no reward or quit handlers, so the driver evaluates those itself.
"""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from blockstep.bridge.drivers.handlers import get_allowed_verbs, get_verb
from blockstep.bridge.drivers.minerl import clock, item_rules
from blockstep.bridge.drivers.minerl.inventory_0_4 import INVENTORY_KEYS
from blockstep.bridge.drivers.minerl.inventory_1_0 import InventoryTracker
from blockstep.bridge.drivers.minerl.observation_keys import BIOMES_1_0, convert_observation_from_1_0
from blockstep.bridge.drivers.minerl.session import PLACEHOLDER_VIDEO, MineRLSession
from blockstep.engine.voxel.constants import MAIN_SLOT_COUNT
from blockstep.mission_xml.elements import commands as controls
from blockstep.mission_xml.elements import observations, quits
from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.elements.world import BiomeGenerator, DefaultWorldGenerator
from blockstep.mission_xml.ending import DEATH
from blockstep.mission_xml.model import AgentStart, Mission, ServerHandlers, ServerSection
from blockstep.mission_xml.rewards import add_rewards
from blockstep.tasks.client import ClientError, ClientStep
from blockstep.utils.logs import log_warning_once

SUPPORTED_HANDLERS = (
    *(DefaultWorldGenerator, BiomeGenerator, quits.ServerQuitWhenAnyAgentFinishes),
    *(controls.HumanLevelCommands, controls.CameraCommands, controls.MissionQuitCommands),
    *(observations.ObservationFromFullStats, observations.ObservationFromFullInventory),
    *(observations.ObservationFromEquippedItem, observations.VideoProducer),
    *(*item_rules.ITEM_REWARD_HANDLERS, *item_rules.ITEM_QUIT_HANDLERS, *clock.CLOCK_HANDLERS),
)
NO_EFFECT_HANDLERS = (
    controls.PauseCommand,
    observations.FileBasedPerformanceProducer,
    observations.ObservationFromDamage,
)
WALKING_KEYS = {"forward", "back", "left", "right", "sneak", "sprint", "jump"}


class UnsupportedMissionError(ClientError):
    """MineRL 1.0 would silently ignore part of the mission, so the mission was not sent."""


class MineRL10Episode:
    """One mission on MineRL 1.0. Connect its `session` before the first step."""

    def __init__(self, mission: Mission, seed: int) -> None:
        _reject_unsupported_features(mission)
        for setting in _iter_ignored_settings(mission):
            log_warning_once(f"MineRL 1.0 ignores {setting}.")
        self.session = MineRLSession(
            translate_mission_to_1_0(mission), "minerl-1.0", _get_world_seed(mission, seed)
        )
        self._item_rules = item_rules.ItemRuleEvaluator(mission)
        self._inventory_tracker = InventoryTracker(mission)
        self._clock = clock.MissionClock(mission)
        self._quit_descriptions = [
            handler.quit_description for handler in mission.find_all(controls.MissionQuitCommands)
        ]
        self._has_video = mission.find(observations.VideoProducer) is not None
        self._has_camera = mission.find(controls.CameraCommands) is not None
        self._shows_inventory = mission.find(observations.ObservationFromFullInventory) is not None
        self._shows_equipment = mission.find(observations.ObservationFromEquippedItem) is not None
        allowed_verbs = get_allowed_verbs(mission.agent.handlers, controls.HumanLevelCommands) - {"movemouse"}
        self._keys_by_verb = {
            key.lower(): key for key in controls.HumanLevelCommands.verbs if key.lower() in allowed_verbs
        }
        self._held_keys: set[str] = set()
        stacks = mission.agent.start.inventory or ()
        self._start_item_types = {stack.type for stack in stacks if stack.slot < MAIN_SLOT_COUNT} - {"air"}

    def run_initial_step(self) -> ClientStep:
        """Run one idle step, and check that the game created the whole starting inventory."""
        step = self.step((), 1)
        if missing_types := self._start_item_types - self._item_rules.get_item_types():
            raise ClientError(
                f"MineRL 1.0 left {', '.join(sorted(missing_types))} out of the starting inventory, because "
                "Minecraft 1.16 has another name for it. Remove it from the mission, or use MineRL 0.4."
            )
        return step

    def step(self, commands: Sequence[str], ticks: int) -> ClientStep:
        keys_down, pitch, yaw = self._parse_commands(commands)
        has_quit = any(get_verb(command) == "quit" for command in commands)
        quit_descriptions = self._quit_descriptions if has_quit else []
        rewards: dict[int, float] = {}
        ending = None
        for _ in range(max(ticks, 1)):
            self._inventory_tracker.record_keys(keys_down)
            reply = self.session.run_tick(self._format_input(keys_down, pitch, yaw))
            observation = convert_observation_from_1_0(self.session.decode_info(reply))
            self._inventory_tracker.complete_inventory(observation)
            tick_rewards: dict[int, float]
            if reply.done:  # only a death sets `done`; the items that it drops do not count as discarded
                tick_rewards = {}
                descriptions = [DEATH]
            else:
                stacks = observation.get("inventory", ())
                tick_rewards, descriptions = self._item_rules.evaluate_inventory(stacks)
            add_rewards(tick_rewards, self._clock.advance_ticks(1))
            if quit_descriptions or descriptions or not self._clock.ticks_left:
                ending = self._clock.create_ending(quit_descriptions + descriptions, tick_rewards)
                add_rewards(rewards, ending.rewards)
                break
            add_rewards(rewards, tick_rewards)
            keys_down = set(self._held_keys)
            pitch = yaw = 0.0
        if not self._shows_inventory:
            for key in INVENTORY_KEYS:
                observation.pop(key, None)
        if not self._shows_equipment:
            observation.pop("equipped_items", None)
        frame = self.session.decode_pixels(reply) if self._has_video else None
        return ClientStep(observation=observation, rewards=rewards, frame=frame, ending=ending)

    def _parse_commands(self, commands: Sequence[str]) -> tuple[set[str], float, float]:
        """Return the first tick's keys, pitch and yaw. Invalid commands are dropped: 1.0 would disconnect."""
        pressed_keys: set[str] = set()
        pitch = yaw = 0.0
        for command in commands:
            verb = get_verb(command)
            argument = command.partition(" ")[2]
            if (key := self._keys_by_verb.get(verb)) and argument == "1":
                self._held_keys.add(key)
                pressed_keys.add(key)
            elif key and argument == "0":
                self._held_keys.discard(key)
            elif verb == "camera" and self._has_camera and (angles := _parse_angles(argument)):
                pitch += angles[0]
                yaw += angles[1]
        return self._held_keys | (pressed_keys - WALKING_KEYS), pitch, yaw

    def _format_input(self, keys_down: set[str], pitch: float, yaw: float) -> str:
        """Return one tick's commands. Every key is listed, because 1.0 releases any key that is not."""
        return "\n".join(
            [*(f"{key} {key in keys_down:d}" for key in self._keys_by_verb.values()), f"camera {pitch} {yaw}"]
        )


def _parse_angles(argument: str) -> tuple[float, float] | None:
    with suppress(ValueError):
        pitch, yaw = map(float, argument.split())
        if math.isfinite(pitch + yaw):
            return pitch, yaw
    return None


def _reject_unsupported_features(mission: Mission) -> None:
    ignored = [
        handler.tag
        for handler in mission.find_all(Element)
        if type(handler) not in SUPPORTED_HANDLERS + NO_EFFECT_HANDLERS
    ]
    if (inventory := mission.find(observations.ObservationFromFullInventory)) and inventory.flat:
        ignored.append("a flat inventory")
    if (video := mission.find(observations.VideoProducer)) and (video.want_depth or video.viewpoint):
        ignored.append("depth or a viewpoint in the video")
    if mission.agent.mode != "Survival":
        ignored.append(f"{mission.agent.mode} mode")
    # A mission task adds these two handlers for its state observations.
    needs_only_state_handlers = set(ignored) <= {"ObservationFromGrid", "ObservationFromNearbyEntities"}
    hint = ", or pass --observe pixels" if needs_only_state_handlers else ""
    if ignored:
        raise UnsupportedMissionError(
            "MineRL 1.0 supports only its own terrain and key and camera commands, "
            f"and would ignore {', '.join(ignored)}. Use MineRL 0.4 or Malmo for this mission{hint}."
        )


def _iter_ignored_settings(mission: Mission) -> Iterator[str]:
    conditions = mission.server.initial_conditions
    start = mission.agent.start
    if conditions.time and (conditions.time.start_time or not conditions.time.allow_passage_of_time):
        yield "Time: a mission always starts at dawn, and time always passes"
    if conditions.weather != "normal":
        yield "Weather"
    if not conditions.allow_spawning or conditions.allowed_mobs is not None:
        yield "AllowSpawning and AllowedMobs: mobs always spawn"
    if getattr(mission.generator, "generator_options", "") not in ("", "{}") or mission.find(BiomeGenerator):
        yield "the generator's options: a fixed biome only sets where the agent starts"
    if start.break_speed_multiplier != 1:
        yield "BreakSpeedMultiplier"
    if start.starting_health or start.starting_food:
        yield "StartingHealth and StartingFood"


def translate_mission_to_1_0(mission: Mission) -> Mission:
    """Return only the parts of `mission` that 1.0 reads, plus the display settings that it requires."""
    start = mission.agent.start
    start = replace(
        start,
        gui_scale=start.gui_scale or 1.0,
        gamma_setting=2.0 if start.gamma_setting is None else start.gamma_setting,
        fov_setting=start.fov_setting or 130.0,  # as in 0.4
        preferred_spawn_biome=start.preferred_spawn_biome or _get_spawn_biome(mission),
        break_speed_multiplier=AgentStart.break_speed_multiplier,
    )
    handlers = (
        mission.find(observations.VideoProducer) or PLACEHOLDER_VIDEO,
        observations.ObservationFromFullInventory(flat=False),
        *mission.find_all(observations.ObservationFromFullStats),
        observations.ObservationFromEquippedItem(),
        controls.HumanLevelCommands(),
        controls.CameraCommands(),
    )
    server = ServerSection(
        initial_conditions=replace(mission.server.initial_conditions, allow_spawning=True),
        handlers=ServerHandlers(generator=DefaultWorldGenerator(force_reset=True)),
    )
    return replace(mission, server=server, agents=(replace(mission.agent, start=start, handlers=handlers),))


def _get_spawn_biome(mission: Mission) -> str | None:
    if generator := mission.find(BiomeGenerator):
        return BIOMES_1_0.get(generator.biome or 0)
    with suppress(ValueError, LookupError, TypeError):
        return BIOMES_1_0[json.loads(getattr(mission.generator, "generator_options", ""))["fixedBiome"]]
    return None


def _get_world_seed(mission: Mission, seed: int) -> int:
    """Return the mission's own seed if it has one, or else `seed`.

    The result goes in the token, because 1.0 prefers the token's seed to any seed in the mission.
    """
    if mission.agent.start.world_seed is not None:
        return mission.agent.start.world_seed
    with suppress(ValueError):
        return int(getattr(mission.generator, "seed", "")) or seed
    return seed
