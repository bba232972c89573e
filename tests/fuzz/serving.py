"""Shared by the two server targets: servers in threads, their exceptions, and generated commands."""

import logging
import queue
import re
import socket
import threading
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

from fuzz.missions import generate_mission
from fuzz.mutation import NUMBERS, mutate_bytes
from support.random_missions import MissionGenerator

from blockstep.emulator.faults import ALL_FAULTS, NO_FAULTS
from blockstep.engine.voxel.opcodes import VERBS
from blockstep.mission_xml.diagnostics.fidelity import HANDLERS
from blockstep.mission_xml.elements import commands, observations
from blockstep.mission_xml.model import AgentSection, ModSettings
from blockstep.mission_xml.syntax.layout import get_element_layout

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 300  # a server may have kernels to compile
CHAT_TEMPLATES = (
    *(
        "setblock X X X B",
        "fill X X X X X X B",
        "fill X X X X X X B N hollow",
        "fill X X X X X X B 0 replace B",
    ),
    *(
        "summon M X X X",
        "summon M X X X {Health:N,Motion:[N,N,N],Rotation:[N,N],NoAI:N}",
        "kill S",
        "clear S B",
    ),
    *("summon Item X X X {Item:{id:B,Count:N,Damage:N}}", "entitydata S {CustomName:N,Health:N}", "tp S S"),
    *("tp S X X X", "tp X X X X X", "give S B N N", "replaceitem entity S slot.hotbar.N B N N", "gamemode N"),
    *("difficulty N", "time set N", "time add N", "weather rain", "gamerule doTileDrops false"),
)
PLACEHOLDER_VALUES = {
    "B": (
        "stone",
        "lava",
        "water",
        "air",
        "sand",
        "tnt",
        "log",
        "planks",
        "chest",
        "diamond_pickaxe",
        "apple",
    ),
    "M": ("Zombie", "Pig", "Creeper", "Item", "Boat", "tnt", "Player"),
    "S": ("@p", "@e", "@r", "Ada", "@e[type=!Player,c=-1]", "@e[r=5,dx=2,x=0]", "@", "@e[type=Zombie]"),
}


@contextmanager
def run_servers(run_server):
    """Yield the ports of a server without faults and of one with, and a function that raises their errors."""
    exceptions, ports = queue.SimpleQueue(), queue.SimpleQueue()

    def raise_server_errors():
        errors = [exceptions.get() for _ in range(exceptions.qsize())]
        if errors:
            raise errors[0]

    handler = logging.Handler()
    handler.emit = lambda record: record.exc_info and exceptions.put(record.exc_info[1])
    with (
        patch.object(logging.getLogger("blockstep"), "handlers", [handler]),
        patch.object(threading, "excepthook", lambda failure: exceptions.put(failure.exc_value)),
    ):
        bound_ports = []
        for faults in (NO_FAULTS, ALL_FAULTS):
            threading.Thread(target=run_server, args=(HOST, 0, ports.put, faults), daemon=True).start()
            bound_ports.append(ports.get(timeout=TIMEOUT_SECONDS))
        yield bound_ports, raise_server_errors


def open_connection(port):
    return socket.create_connection((HOST, port), TIMEOUT_SECONDS)


def generate_interactive_mission(rng):
    """Generate a mission that runs at full speed, produces video and accepts most commands."""
    mission, dialect = generate_mission(rng)
    handler_types = [*commands.CommandHandler.__subclasses__(), commands.CameraCommands]
    handler_types = [commands.ChatCommands, *rng.sample(handler_types, 5)]
    handler_types += rng.sample(
        list(get_element_layout(AgentSection).children["AgentHandlers"].element_types.values()), 3
    )
    added_handlers = [observations.VideoProducer(width=32, height=24)] * (rng.random() < 0.95)
    for handler_type in handler_types:
        is_supported = handler_type.tag not in HANDLERS or HANDLERS[handler_type.tag].level != "unsupported"
        if (
            is_supported
            and dialect in handler_type.dialects
            and not get_element_layout(handler_type).required_fields
        ):
            added_handlers.append(
                handler_type()
                if rng.random() < 0.9
                else MissionGenerator(rng, dialect).generate_element(handler_type, AgentSection)
            )
    handlers = {type(handler): handler for handler in (*added_handlers, *mission.agent.handlers)}
    agent = replace(mission.agent, handlers=tuple(handlers.values()))
    return replace(mission, mod_settings=ModSettings(ms_per_tick=1), agents=(agent,)), dialect


def generate_command(rng):
    if rng.random() < 0.35:
        text = "chat /" + "".join(
            _expand_placeholder(placeholder, rng)
            for placeholder in re.split(r"\b", rng.choice(CHAT_TEMPLATES))
        )
    else:
        argument_template = rng.choice(
            ["1", "1", "1", "0", "N", "N", "N N", "N N N", "B", "B N", "N:N N", ""]
        )
        text = f"{rng.choice(VERBS)} " + "".join(
            _expand_placeholder(placeholder, rng) for placeholder in argument_template
        )
    return mutate_bytes(text.encode(), rng) if rng.random() < 0.05 else text.encode()


def _expand_placeholder(placeholder, rng):
    if placeholder in ("N", "X"):
        number = (
            rng.choice(NUMBERS) if rng.random() < 0.12 else str(rng.choice([0, 1, 4, rng.randint(-5, 9)]))
        )
        return rng.choice(["", "~"]) + number if placeholder == "X" else number
    return rng.choice(PLACEHOLDER_VALUES.get(placeholder, [placeholder]))
