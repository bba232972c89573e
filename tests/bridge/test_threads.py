"""Worker threads that share an agent through a lock."""

import signal
import threading
import time
from contextlib import closing
from functools import partial

import pytest

from blockstep.bridge.threads import StopRequested, WorkerThreads
from blockstep.bridge.transport.remote_agent import RemoteAgent
from blockstep.bridge.turns import SessionSpec
from blockstep.tasks.spec import TaskSpec


def call_repeatedly(threads, function):
    while True:
        with threads.lock_agent():
            function()
        time.sleep(0.001)


def test_agent_calls_never_overlap_and_polling_stays_in_the_main_thread():
    threads = WorkerThreads()
    is_acting = False
    acting_threads = set()

    def act():
        nonlocal is_acting
        assert not is_acting
        is_acting = True
        time.sleep(0.001)
        acting_threads.add(threading.current_thread())
        is_acting = False

    def stop_when_all_have_acted():
        assert threading.current_thread() is threading.main_thread()
        assert not is_acting
        if len(acting_threads) == 4:
            raise StopRequested

    threads.run([partial(call_repeatedly, threads, act)] * 4, stop_when_all_have_acted)
    assert not any(thread.is_alive() for thread in acting_threads)


def test_agent_error_is_raised_and_no_thread_calls_the_agent_again():
    threads = WorkerThreads()
    call_count = 0

    def fail_on_tenth_call():
        nonlocal call_count
        call_count += 1
        if call_count == 10:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        threads.run([partial(call_repeatedly, threads, fail_on_tenth_call)] * 4, lambda: None)
    assert call_count == 10


def test_interrupt_ends_a_worker_threads_wait_for_the_server(tmp_path):
    threads = WorkerThreads()
    waiting_threads = []

    def interrupt_once():
        if not waiting_threads:
            waiting_threads.append(threading.current_thread())
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with closing(RemoteAgent(f"ipc://{tmp_path}/missing", 600, on_poll=interrupt_once)) as agent:
        join_agent = partial(agent.join, SessionSpec(TaskSpec("any"), 1, (3,), "float32", 4))
        try:
            with pytest.raises(KeyboardInterrupt):
                threads.run([partial(call_repeatedly, threads, join_agent)], lambda: None)
        finally:
            signal.signal(signal.SIGUSR1, previous_handler)
        assert not waiting_threads[0].is_alive()
