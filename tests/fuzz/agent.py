"""Fuzzes the agent server, with trained and learning agents. An input is the messages of a few bridges."""

from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache

import msgpack
import numpy as np
import zmq
from fuzz.mutation import mutate_bytes, mutate_value

from blockstep.agents.checkpoint import Budget, Checkpoint
from blockstep.agents.dqn.trainer import QLearningTrainer
from blockstep.agents.policies import GreedyPolicy
from blockstep.bridge.loop import create_session_spec, iter_steps
from blockstep.bridge.transport import protocol
from blockstep.bridge.transport.server import AgentServer
from blockstep.bridge.turns import StepBatch
from blockstep.tasks.registry import find_task
from blockstep.training.algorithms import create_config

AGENTS = (("dungeon", "dqn"), ("dungeon", "tabular"), ("snake", "dqn"), ("simple", "dqn"))
BRIDGE_COUNT = 3
EDGE_VALUES = (0, 1, 2, 255, -1, 2**31, 2**63 - 1, -(2**63), 1e15, -1e15, 1e-320, 1e300, np.inf, np.nan)


@cache
def _create_task_and_checkpoint(agent_index):
    name, agent = AGENTS[agent_index]
    task = find_task(name, {"size": "8", "layout_seed": 0 if agent == "tabular" else None})
    config = create_config(agent, task)
    return task, Checkpoint(task=task.spec, config=config, seed=0, budget=Budget("steps", 10**6))


def generate_input(rng):
    agent_index = rng.randrange(len(AGENTS))
    message_queues = [
        _generate_messages(rng.choices([agent_index, rng.randrange(len(AGENTS))], [9, 1])[0], rng)
        for _ in range(BRIDGE_COUNT)
    ]
    messages = []
    while senders := [
        bridge_index for bridge_index, message_queue in enumerate(message_queues) if message_queue
    ]:
        sender = rng.choice(senders)
        messages.append([sender, message_queues[sender].pop(0)])
    return msgpack.packb([agent_index, rng.random() < 0.7, messages])


def _generate_messages(agent_index, rng):
    """Return one bridge's messages, each a list of frames."""
    task = _create_task_and_checkpoint(agent_index)[0]
    session_spec = create_session_spec(task, rng.choice([1, 1, 2, 7, 32]))
    hello = protocol.encode_hello(session_spec)
    if rng.random() < 0.1:
        hello = protocol.encode_hello(
            replace(session_spec, num_envs=rng.choice([2**12, 2**17, 2**20, 2**20 + 1]))
        )
    elif rng.random() < 0.25:
        hello = msgpack.packb(mutate_value(msgpack.unpackb(hello), rng))
    step_buffer = protocol.create_step_buffer(session_spec)
    messages = [hello]
    corruption_rate = rng.choice([0, 0.02, 0.3])
    for sequence, step_batch in enumerate(
        _collect_valid_batches(agent_index, session_spec.num_envs)[: rng.choice([1, 8, 70])], 1
    ):
        step_buffer.pack_arrays(sequence, step_batch)
        if rng.random() < corruption_rate:
            array = rng.choice(step_buffer.arrays).reshape(-1)
            with np.errstate(all="ignore"):
                value = np.array(rng.choice(EDGE_VALUES)).astype(array.dtype)
            array[rng.choice([slice(None), rng.randrange(len(array))])] = value
        messages.append(bytes(step_buffer.buffer))
    extra_messages = (
        protocol.encode_control("pulse", bridge=1),
        protocol.encode_control("bye"),
        b"",
        rng.choice(messages),
        hello,
    )
    message_queue = [[message] for message in messages]
    for _ in range(rng.choice([0, 0, 1, 3])):
        extra_message = rng.choice(extra_messages)
        frames = rng.choice(
            [
                [extra_message],
                [extra_message],
                [mutate_bytes(extra_message, rng)],
                [mutate_bytes(extra_message, rng)],
                [extra_message, extra_message],
            ]
        )
        message_queue.insert(rng.randrange(len(message_queue) + 1), frames)
    return message_queue


@cache
def _collect_valid_batches(agent_index, num_envs):
    task, checkpoint = _create_task_and_checkpoint(agent_index)
    session, seed = QLearningTrainer(checkpoint).join(create_session_spec(task, num_envs))
    batches = iter_steps(task.vector_env(num_envs), session, seed)
    return [StepBatch(*map(np.copy, next(batches))) for _ in range(70)]


class _AgentProxy:
    """Forwards to the current input's agent, so that one server handles all inputs."""

    agent = None

    def join(self, session_spec):
        return self.agent.join(session_spec)


@contextmanager
def open_target(directory):
    with ExitStack() as stack:
        proxy = _AgentProxy()
        server = stack.enter_context(closing(AgentServer(proxy, "tcp://127.0.0.1:*")))
        sockets = [
            stack.enter_context(zmq.Context.instance().socket(zmq.DEALER)) for _ in range(BRIDGE_COUNT + 1)
        ]
        for socket in sockets:
            socket.linger, socket.rcvtimeo = 0, 60_000
            socket.connect(server.address)

        def send_frames(sender, *frames):
            sockets[sender].send_multipart(frames)
            server._socket.poll(60_000)
            server.handle_request()

        def run_input(data):
            agent_index, is_learning, messages = msgpack.unpackb(data)
            task, checkpoint = _create_task_and_checkpoint(agent_index)
            proxy.agent = (QLearningTrainer if is_learning else GreedyPolicy)(checkpoint)
            for sender in range(BRIDGE_COUNT):
                send_frames(sender, protocol.encode_control("bye"))
                while sockets[sender].poll(0):
                    sockets[sender].recv()
            initial_batch_count = server.batch_count
            send_frames(BRIDGE_COUNT, protocol.encode_hello(session_spec := create_session_spec(task, 1)))
            assert protocol.decode_control(sockets[BRIDGE_COUNT].recv())["kind"] == "welcome"
            for sender, frames in messages:
                send_frames(sender, *frames)

            send_frames(
                BRIDGE_COUNT,
                protocol.create_step_buffer(session_spec).pack_arrays(
                    1, _collect_valid_batches(agent_index, 1)[0]
                ),
            )
            (decision_buffer := protocol.create_decision_buffer(session_spec)).unpack_message(
                sockets[BRIDGE_COUNT].recv()
            )
            actions, values = decision_buffer.arrays
            assert 0 <= actions[0] < session_spec.actions and np.isfinite(values).all(), (
                "The input affected another bridge."
            )
            return "accepted" if server.batch_count > initial_batch_count + 1 else "rejected"

        yield run_input
