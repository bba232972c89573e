"""Parallel processing of many recordings, in batches."""

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from blockstep.errors import BlockstepError
from blockstep.utils.system import count_cores

Result = TypeVar("Result")

MAX_BATCH_SIZE = 128  # recordings
MAX_BATCH_BYTES = 4 * 2**20  # of archive files, so that batches of long episodes are small
MAX_WORKERS = 8
_MIN_BATCHES_FOR_POOL = 4


def map_batches(process_batch: Callable[[list[Path]], Result], paths: Iterable[Path]) -> Iterator[Result]:
    """Yield the result of `process_batch` for each batch of `paths`, in order, with bounded prefetch."""
    batches = _iter_batches(paths)
    first_batches = list(islice(batches, _MIN_BATCHES_FOR_POOL))
    if count_cores() == 1 or len(first_batches) < _MIN_BATCHES_FOR_POOL:
        yield from map(process_batch, chain(first_batches, batches))
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    worker_count = min(count_cores(), MAX_WORKERS)
    pool = ProcessPoolExecutor(worker_count, initializer=_initialize_worker)
    try:
        futures = (pool.submit(process_batch, batch) for batch in chain(first_batches, batches))
        pending = deque(islice(futures, 3 * worker_count))
        while pending:
            yield pending.popleft().result()
            pending.extend(islice(futures, 1))
    except BrokenExecutor:
        raise BlockstepError(
            "A process that was reading recordings was killed, possibly for lack of memory."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _iter_batches(paths: Iterable[Path]) -> Iterator[list[Path]]:
    batch: list[Path] = []
    batch_bytes = 0
    for path in paths:
        batch.append(path)
        with suppress(OSError):  # the reader reports the error
            batch_bytes += path.stat().st_size
        if len(batch) == MAX_BATCH_SIZE or batch_bytes >= MAX_BATCH_BYTES:
            yield batch
            batch = []
            batch_bytes = 0
    if batch:
        yield batch


def _initialize_worker() -> None:
    """Leave Ctrl-C to the parent, and exit when the parent does."""
    from blockstep.processes.parent_monitor import start_parent_monitor

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    start_parent_monitor()
