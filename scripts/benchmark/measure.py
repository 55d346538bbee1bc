"""Timing whole processes."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

BENCHMARK_DIRECTORY = Path(__file__).parent


class Measurement(NamedTuple):
    seconds: float
    output: str
    main_mb: float = 0  # peak resident memory; these three only with `watch_memory`
    worker_mb: float = 0
    total_mb: float = 0  # of all processes, with shared pages counted once


def run_python(*arguments: object, watch_memory: bool = False, status: int = 0) -> Measurement:
    main = worker = total = 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=errors)
        while watch_memory and process.poll() is None:
            with suppress(psutil.Error):
                main_memory, *worker_memory = (
                    p.memory_full_info() for p in [process, *process.children()]
                )
                main, worker = (
                    max(main, main_memory.rss),
                    max([worker, *(m.rss for m in worker_memory)]),
                )
                total = max(total, main_memory.pss + sum(m.pss for m in worker_memory))
            time.sleep(0.1)
        process.communicate()
        seconds = time.perf_counter() - start
        for file in (output, errors):
            file.seek(0)
        if process.returncode != status:
            raise subprocess.SubprocessError(errors.read())
        return Measurement(seconds, output.read(), main / 1e6, worker / 1e6, total / 1e6)


def run_search(*options: object, watch_memory: bool = False) -> tuple[Measurement, dict]:
    """Run a search in a temporary directory; return its measurement and summary."""
    with tempfile.TemporaryDirectory() as out:
        measurement = run_python(
            "-m", "hpsearch.run", *options, "--out", out, watch_memory=watch_memory
        )
        return measurement, json.loads(Path(out, "summary.json").read_text())
