"""Scripts: the sequences of engine commands that the step kernel runs as actions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import inlined
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.opcodes import (
    NO_VERB,
    OP_END,
    OP_SET_CONTROL,
    OP_SKIP_IF_CONTROL,
    OP_SKIP_IF_PITCH,
)
from blockstep.engine.voxel.player.commands import EngineCommand
from blockstep.engine.voxel.player.controls import execute_command
from blockstep.engine.voxel.state import COMMAND

Script = Sequence[EngineCommand]


def create_script_table(scripts: Sequence[Script]) -> NDArray[np.void]:
    """Return a `COMMAND` array with one row per script, padded with OP_END."""
    table = np.zeros((len(scripts), max(map(len, scripts), default=0)), COMMAND)
    for row, script in zip(table, scripts, strict=True):
        row[: len(script)] = [tuple(command) for command in script]
    return table


def skip_unchanged_controls(script: Script) -> Script:
    """Return a script that sets a control only to change it, so that a held key is not clicked again."""
    guarded_script = []
    for command in script:
        if command.opcode == OP_SET_CONTROL:
            guarded_script.append(EngineCommand(OP_SKIP_IF_CONTROL, NO_VERB, command.a, command.b, 1))
        guarded_script.append(command)
    return guarded_script


def branch_on_pitch(pitch_range: tuple[float, float], inside: Script, outside: Script) -> Script:
    """Return a script that runs `inside` if the pitch is strictly within `pitch_range`, or else `outside`."""
    branch = EngineCommand(OP_SKIP_IF_PITCH, NO_VERB, *pitch_range, len(outside) + 1)
    return [branch, *outside, EngineCommand(OP_END, NO_VERB), *inside]


@inlined
def run_script(world: Record, agent: Record, scripts: NDArray[np.void], script_index: int) -> None:
    """Execute row `script_index` of a script table."""
    index = 0
    while index < scripts.shape[1]:
        command = scripts[script_index, index]
        index += 1
        if command.opcode == OP_END:
            return
        if command.opcode == OP_SKIP_IF_CONTROL:
            index += int(command.c) if agent.controls[int(command.a)] == command.b else 0
        elif command.opcode == OP_SKIP_IF_PITCH:
            index += int(command.c) if command.a < agent.entity.pitch < command.b else 0
        else:
            agent.is_command_handled = execute_command(world, agent, command)
