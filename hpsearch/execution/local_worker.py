"""Sharing the problem with local workers through one memory-mapped file."""

import mmap
import pickle
from functools import cache
from typing import IO

import cloudpickle

from hpsearch.search.pool import evaluate_job
from hpsearch.search.problem import Job, Outcome, Problem

ALIGNMENT = 64
OFFSET_BYTES = 8


def write_problem(problem: Problem, file: IO[bytes]) -> None:
    """Write the array buffers, then the pickle with the buffers' spans, then its offset."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(problem, protocol=5, buffer_callback=buffers.append)
    spans = []
    for buffer in buffers:
        file.write(bytes(-file.tell() % ALIGNMENT))
        spans.append((file.tell(), file.write(buffer.raw())))
    index_start = file.tell()
    pickle.dump((pickled, spans), file)
    file.write(index_start.to_bytes(OFFSET_BYTES))
    file.flush()


@cache
def map_problem(path: str) -> Problem:
    with open(path, "rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    pickled, spans = pickle.loads(data[int.from_bytes(data[-OFFSET_BYTES:]) :])
    return pickle.loads(pickled, buffers=[data[start : start + size] for start, size in spans])


def run_job(path: str, job: Job) -> Outcome:
    return evaluate_job(map_problem(path), job)
