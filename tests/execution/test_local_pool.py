import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pytest

from hpsearch.exceptions import ProcessDiedError
from hpsearch.execution.local_pool import LocalPool
from hpsearch.execution.worker_process import WorkerProcess
from hpsearch.search.pool import get_outcome
from hpsearch.search.problem import Job, Outcome
from hpsearch.search.trial import Result, TrialState


@pytest.fixture(scope="module")
def pool():
    class Noisy:  # not importable, like a class from a notebook
        def __init__(self):
            self.data = np.arange(100_000.0)

        def evaluate(self, job, checkpoint):
            os.write(1, b"as a C library would\n")
            subprocess.run([sys.executable, "-S", "-c", "print('and a child')"])
            time.sleep(job.params.get("sleep", 0))
            if "exit" in job.params:
                os._exit(job.params["exit"])
            mapped = not self.data.flags.writeable
            return Outcome(Result(TrialState.COMPLETE, (self.data.sum(),)), mapped)

    with closing(LocalPool(1)) as pool:
        pool.broadcast_problem(Noisy())
        yield pool


def submit(pool, **params):
    return pool.submit(Job(params=params, seed=(0,)))


def test_worker_can_print_and_memory_maps_the_data(pool):
    outcome = get_outcome(submit(pool))
    assert (outcome.result.value, outcome.arrays) == (99_999 * 50_000, True)


def test_worker_death_fails_only_the_job_that_caused_it(pool):
    futures = [submit(pool), submit(pool, exit=7), submit(pool)]
    errors = [get_outcome(future).result.error for future in futures]
    assert errors == [None, "a worker died (3 times: exit 7)", None]


def test_cancel_frees_a_worker_during_a_trial(pool):
    futures = [submit(pool, sleep=1000) for _ in range(3)]
    pool.cancel()
    assert all(future.done() for future in futures)
    assert submit(pool).result(timeout=60).result.is_complete


@pytest.mark.parametrize("message", ["result", "call"])
def test_worker_death_during_a_message_does_not_hang(message):
    def exit_while_sending_result():
        from multiprocessing.connection import Connection

        send = Connection._send
        Connection._send = lambda pipe, data: (send(pipe, data), os._exit(1))  # after the length
        return bytes(10**6)

    process = WorkerProcess([])
    call = ["operator:call", exit_while_sending_result]
    if message == "call":
        worker = psutil.Process(process.process.pid)
        worker.suspend()
        threading.Timer(0.3, worker.kill).start()
        call = ["builtins:len", bytes(10**6)]
    caller = ThreadPoolExecutor(1)  # not closed, since that would wait for a hung call
    assert isinstance(caller.submit(process.call, *call).exception(20), ProcessDiedError)
    assert process.call("builtins:len", "again") == 5
    process.close()
