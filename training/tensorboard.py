"""A TensorBoard event writer without buffering, so that a killed run loses no events."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


class TensorBoardWriter:
    """Starts an event file in `directory`. TensorBoard discards older files' events after `initial_step`."""

    def __init__(self, directory: Path, initial_step: int) -> None:
        self._path = directory / f"events.out.tfevents.{time.time():.6f}"
        self._write_event(file_version="brain.Event:2")
        self._write_event(step=initial_step + 1, session_log=SessionLog(status=SessionLog.START))

    def add_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        """Write `scalars`, a mapping from tag to value, at `step`."""
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._write_event(step=step, summary=Summary(value=values))

    def _write_event(self, **fields: Any) -> None:
        with self._path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
