"""How MineRL 1.0 reads a mission: without a schema, with Minecraft 1.16's names, and ignoring most of it."""

import json
from dataclasses import replace

from blockstep.bridge.drivers.minerl.observation_keys import BIOMES_1_0, ITEM_NAMES_1_0, get_item_name_1_0
from blockstep.engine.voxel.content.items import ITEM_IDS
from blockstep.mission_xml.elements.commands import CameraCommands, HumanLevelCommands
from blockstep.mission_xml.elements.world import DefaultWorldGenerator
from blockstep.mission_xml.model import AgentSection, Mission, ServerHandlers, ServerSection
from blockstep.mission_xml.reader import read_tree
from blockstep.mission_xml.syntax.document import Node, get_local_name

SUPPORTED_HANDLER_TAGS = (
    *("VideoProducer", "ObservationFromFullStats"),
    *("ObservationFromFullInventory", "ObservationFromEquippedItem"),
)


def is_mission_for_1_0(mission: Node) -> bool:
    """Return whether `mission` sets GuiScale, which 1.0 requires and 0.4 rejects."""
    return mission.find("{*}AgentSection/{*}AgentStart/{*}GuiScale") is not None


def interpret_mission_as_1_0(node: Node) -> Mission:
    """Return the mission that 1.0 would run: default terrain, survival, and no decorator, reward or quit."""
    for handlers in node.iterfind("*/{*}AgentHandlers"):
        handlers[:] = {
            get_local_name(handler): handler
            for handler in handlers
            if get_local_name(handler) in SUPPORTED_HANDLER_TAGS
        }.values()
    for observer in node.iterfind("*/*/{*}ObservationFromFullInventory"):
        observer.set("flat", "false")
    for inventory in node.iterfind("*/{*}AgentStart/{*}Inventory"):
        inventory[:] = [stack for stack in inventory if _translate_stack_name(stack)]
    agent = read_tree(node).mission.agent
    biome_ids = {name: biome_id for biome_id, name in BIOMES_1_0.items()}
    fixed_biome = biome_ids.get(agent.start.preferred_spawn_biome or "")
    generator = DefaultWorldGenerator(
        generator_options=json.dumps({"fixedBiome": fixed_biome}) if fixed_biome else ""
    )
    active_handlers = (*agent.handlers, HumanLevelCommands(), CameraCommands())
    return Mission(
        server=ServerSection(handlers=ServerHandlers(generator=generator)),
        agents=(replace(agent, mode=AgentSection.mode, handlers=active_handlers),),
    )


def _translate_stack_name(stack: Node) -> bool:
    """Rename `stack` to the engine's item. Return False if there is none, or if 1.0 would read it as air."""
    name = stack.get("type", "")
    item, variant = ITEM_NAMES_1_0.get(name, (name, None))
    stack.attrib.update({"type": item} | ({"variant": variant} if variant else {}))
    return item in ITEM_IDS and get_item_name_1_0(item, variant) == name
