"""The agent server, with a trained agent."""

import random
import socket
import stat
import time
from contextlib import closing
from dataclasses import replace

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.agent_servers import open_raw_socket, serve_agent
from support.training import play_checkpoint, train_agent

from blockstep.agents.policies import GreedyPolicy
from blockstep.bridge.loop import create_session_spec, iter_steps
from blockstep.bridge.transport import protocol
from blockstep.bridge.transport.addresses import resolve_endpoint
from blockstep.bridge.transport.remote_agent import RemoteAgent
from blockstep.bridge.transport.server import AgentServer
from blockstep.bridge.turns import StepBatch
from blockstep.errors import BlockstepError, UsageError
from blockstep.tasks.registry import build_task, find_task

NUM_ENVS = 5
ARBITRARY_VALUES = (
    st.none() | st.integers(-5, 2**40) | st.text(max_size=3) | st.lists(st.integers(-1, 2**31), max_size=3)
)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return train_agent(tmp_path_factory.mktemp("run"), 200_000, size="10")


@pytest.fixture(scope="module")
def task(checkpoint):
    return build_task(checkpoint.task)


@pytest.fixture(scope="module")
def address(checkpoint):
    with serve_agent(GreedyPolicy(checkpoint)) as address:
        yield address


class SlowAgent:
    """Adds random delays to one session of `agent`."""

    def __init__(self, agent):
        self._agent = agent
        self._rng = random.Random(0)

    def join(self, spec):
        self._session, _ = self._agent.join(spec)
        return self, None

    def act(self, batch):
        time.sleep(self._rng.choice([0, 0, 0.001, 0.02]))
        return self._session.act(batch)

    def reflect(self):
        time.sleep(self._rng.choice([0, 0.002]))


def start_rollout(task, agent):
    session, _ = agent.join(create_session_spec(task, NUM_ENVS))
    return iter_steps(task.vector_env(NUM_ENVS), session, seed=7)


def collect_trajectory(task, agent, step_count=100):
    batches = start_rollout(task, agent)
    return [[array.tolist() for array in next(batches)] for _ in range(step_count)]


def test_trajectory_is_independent_of_the_transport_and_of_delays(checkpoint, task):
    with serve_agent(SlowAgent(GreedyPolicy(checkpoint))) as address, closing(RemoteAgent(address)) as remote:
        assert collect_trajectory(task, remote) == collect_trajectory(task, GreedyPolicy(checkpoint))


def test_bridges_join_pause_and_leave_independently(checkpoint, task, address):
    expected_trajectory = collect_trajectory(task, GreedyPolicy(checkpoint), 2)
    expected_results = play_checkpoint(checkpoint, 50)
    with closing(RemoteAgent(address)) as paused_remote:
        paused_batches = start_rollout(task, paused_remote)
        next(paused_batches)
        for _ in range(2):
            with closing(RemoteAgent(address)) as remote:
                assert play_checkpoint(checkpoint, 50, remote) == expected_results
        assert [array.tolist() for array in next(paused_batches)] == expected_trajectory[1]


def test_repeated_or_truncated_batch_is_refused(task, address):
    spec = create_session_spec(task, 2)
    buffer = protocol.create_step_buffer(spec)
    first_batch = bytes(buffer.pack_arrays(1, StepBatch(*buffer.arrays)))
    for invalid_batch, reason in (
        (first_batch, "Expected batch 2"),
        (first_batch[:-8], "Expected a batch of"),
    ):
        with open_raw_socket(address) as send_request:
            assert "has not joined" in msgpack.unpackb(send_request(first_batch))["reason"]
            assert msgpack.unpackb(send_request(protocol.encode_hello(spec)))["kind"] == "welcome"
            assert protocol.create_decision_buffer(spec).unpack_message(send_request(first_batch)) == 1
            assert reason in msgpack.unpackb(send_request(invalid_batch))["reason"]


@given(st.data())
def test_malformed_message_is_refused_and_the_server_continues(task, address, data):
    valid_hello = protocol.encode_hello(create_session_spec(task, 2))
    fields = msgpack.unpackb(valid_hello)
    key = data.draw(st.sampled_from(["version", "task", "observation_shape", "observation_dtype", "actions"]))
    invalid_value = data.draw(ARBITRARY_VALUES.filter(lambda value: value != fields[key]))
    invalid_hello = msgpack.packb(fields | {key: invalid_value})
    with open_raw_socket(address) as send_request:
        for frames in ([invalid_hello], [data.draw(st.binary(max_size=20))], [valid_hello, b""]):
            assert msgpack.unpackb(send_request(*frames))["kind"] == "refusal"
        assert msgpack.unpackb(send_request(valid_hello))["kind"] == "welcome"


def test_refusal_of_another_task_or_too_many_envs_gives_the_reason(address):
    spec = create_session_spec(find_task("simple"), 1)
    with (
        closing(RemoteAgent(address)) as remote,
        pytest.raises(UsageError, match="trained on dungeon --size 10"),
    ):
        remote.join(spec)
    with open_raw_socket(address) as send_request:
        reply = msgpack.unpackb(send_request(protocol.encode_hello(replace(spec, num_envs=10**9))))
    assert "exceeds the limit" in reply["reason"]


def test_missing_server_is_reported(tmp_path, task):
    with (
        closing(RemoteAgent(f"ipc://{tmp_path}/missing", 0.1)) as remote,
        pytest.raises(BlockstepError, match="No agent server"),
    ):
        remote.join(create_session_spec(task, 1))


@pytest.mark.parametrize("address", ["tcp://0.0.0.0:5555", "tcp://*:5555", "tcp://example.org:1"])
def test_non_loopback_address_needs_keys(address):
    with pytest.raises(UsageError, match="needs keys"):
        resolve_endpoint(address, None)


def test_ipc_socket_is_private_and_replaces_only_a_stale_socket(tmp_path, checkpoint):
    policy = GreedyPolicy(checkpoint)
    regular_file = tmp_path / "notes"
    regular_file.write_text("content")
    with serve_agent(policy, f"ipc://{tmp_path}/a") as address:
        assert stat.S_IMODE((tmp_path / "a").stat().st_mode) & 0o077 == 0
        for used_address in (address, f"ipc://{regular_file}"):
            with pytest.raises(UsageError, match="Cannot listen"):
                AgentServer(policy, used_address)
    assert regular_file.read_text() == "content"

    with socket.socket(socket.AF_UNIX) as stale_socket:
        stale_socket.bind(str(tmp_path / "stale"))
    with serve_agent(policy, f"ipc://{tmp_path}/stale") as address, closing(RemoteAgent(address)) as remote:
        assert np.isfinite(play_checkpoint(checkpoint, 1, remote)[0].reward)
