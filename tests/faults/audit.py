"""The invariants that must hold after random fault injection, across the agent, recordings and engine.

The agent logs every batch, and replaces each decision's action values with a decision id: its session and its
sequence number. The recordings store those ids. Observations are read from the client, so an action that the
client applied twice, or never, shows up when the episode is replayed on the engine.
"""

import csv
import itertools
import json
import os
import time
import zlib
from collections import Counter
from typing import NamedTuple

import numpy as np

from blockstep.agents.checkpoint import load_checkpoint
from blockstep.bridge.turns import Decision
from blockstep.recordings.reader import Recording
from blockstep.tasks.registry import build_task

AGENT_LOG_NAME = "agent_log.jsonl"
ACT_DELAY_SECONDS = 0.004  # saves CPU time, and lets faults occur while the agent is acting


class LogEntry(NamedTuple):
    session_id: int
    sequence_number: int
    observation_checksum: int
    reward: float
    first: bool
    done: bool
    action: int | None


class LoggingSession:
    """Wraps the session of one env, and appends a LogEntry to the agent log for each decision."""

    def __init__(self, session, directory, log_fd):
        # The file's length counts the sessions, also across restarts of the server.
        with (directory / "session_counter").open("ab", buffering=0) as counter_file:
            counter_file.write(b".")
            self._session_id = counter_file.tell()
        self._session = session
        self._log_fd = log_fd
        self._sequence_numbers = itertools.count()
        self.reflect = session.reflect

    def act(self, batch):
        time.sleep(ACT_DELAY_SECONDS)
        if not (decision := self._session.act(batch)):
            return None
        decision_id = self._session_id, next(self._sequence_numbers)
        entry = LogEntry(
            *decision_id,
            observation_checksum=compute_checksum(batch.observations),
            reward=batch.rewards.item(),
            first=batch.first.item(),
            done=(batch.terminated | batch.truncated).item(),
            action=decision.actions.item(),
        )
        os.write(self._log_fd, json.dumps(entry).encode() + b"\n")
        return Decision(decision.actions, np.resize(np.float32(decision_id), decision.values.shape))


def add_session_logging(join, directory):
    """Return a replacement for the method `join` that wraps each session in a LoggingSession."""
    log_fd = os.open(directory / AGENT_LOG_NAME, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def join_with_logging(agent, spec):
        session, first_seed = join(agent, spec)
        return LoggingSession(session, directory, log_fd), first_seed

    return join_with_logging


def compute_checksum(observation):
    return zlib.crc32(observation.tobytes())


def read_agent_log(directory, offset=0):
    """Return the complete entries from the byte `offset` on."""
    with (directory / AGENT_LOG_NAME).open() as file:
        file.seek(offset)
        return [LogEntry(*json.loads(line)) for line in file if line[0] == "[" and line.endswith("]\n")]


def audit_storm(directory):
    """Assert the invariants on a storm's output, and return a summary."""
    entries = {(entry.session_id, entry.sequence_number): entry for entry in read_agent_log(directory)}
    applied_ids = set()
    status_counts = Counter()
    for path in (directory / "recordings").glob("*.tgz"):
        status_counts[_audit_recording(Recording(path), entries, applied_ids)] += 1
    for (session_id, sequence_number), entry in entries.items():
        assert entry.first or (session_id, sequence_number - 1) in applied_ids, f"{entry} is in no recording"
    assert status_counts["finished"] and status_counts["dropped"]
    assert not list((directory / "recordings").glob(".*.draft"))

    with (directory / "run/progress.csv").open() as file:
        steps = [int(row["steps"]) for row in csv.DictReader(file)]
    assert steps == sorted(steps)
    assert max(steps, default=0) <= load_checkpoint(directory / "run").counters.steps
    for log_path in directory.glob("*.log"):
        assert "Traceback" not in log_path.read_text(), log_path
    return f"{len(applied_ids)} actions, each applied once; recordings: {dict(status_counts)}"


def _audit_recording(recording, entries, applied_ids):
    """Check a replay of `recording` against `entries`, update `applied_ids`, and return its status."""
    provenance = recording.provenance
    name = recording.path.name
    env = build_task(provenance.task).single_env()
    observation, _ = env.reset(seed=provenance.seed)
    episode_return = 0.0
    done = False
    decisions = [timed_decision.value for timed_decision in recording.decisions()]
    assert len(decisions) == provenance.step_count
    for step, (action, values) in enumerate(decisions):
        session_id, sequence_number = decision_id = int(values[0]), int(values[1])
        assert decision_id not in applied_ids, f"{name}: decision {decision_id} is applied twice"
        applied_ids.add(decision_id)
        entry = entries[decision_id]
        assert (entry.action, entry.first, entry.done) == (action, step == 0, False), f"{name}: {entry}"
        assert entry.observation_checksum == compute_checksum(observation), f"{name}: step {step} is stale"

        observation, reward, terminated, truncated, _ = env.step(action)
        episode_return += reward
        done = terminated or truncated
        next_entry = entries.get((session_id, sequence_number + 1))
        if next_entry and not next_entry.first:
            received = next_entry.observation_checksum, next_entry.reward, next_entry.done
            expected = compute_checksum(observation), reward, done
            assert received == expected, f"{name}: the agent received {next_entry}"
            assert not (done and provenance.fault), f"{name}: the agent received a dropped episode's end"
    assert abs((recording.reward or 0) - episode_return) < 1e-6, f"{name}: the total reward is wrong"
    assert provenance.fault or done == (provenance.success is not None) == (recording.ending is not None), (
        name
    )
    assert not recording.problems, recording.error_message
    if provenance.fault:
        return "dropped"
    return "finished" if done else "stopped"
