"""One training run on one core, against jitted JAX, PyTorch and scikit-learn."""

import json
from statistics import geometric_mean

from measure import BENCHMARK_DIRECTORY, run_python
from trainers import CASES, TRAINERS


def main() -> None:
    times = {
        name: json.loads(run_python(BENCHMARK_DIRECTORY / "trainers.py", name).output)
        for name in TRAINERS
    }
    print("features   rows optimizer norm dropout", *(f"{name:>9}" for name in times), " ratio")
    ratios = []
    for i, case in enumerate(CASES):
        hpsearch_seconds, *peers = (seconds[i] for seconds in times.values())
        ratios.append(min(filter(None, peers)) / hpsearch_seconds)
        cells = [
            f"{1e3 * seconds:6.0f} ms" if seconds else " " * 9
            for seconds in (hpsearch_seconds, *peers)
        ]
        print("{:8} {:6} {:>9} {:4d} {:7}".format(*case), *cells, f"{ratios[-1]:6.2f}")
    print(
        f"Against each case's fastest peer: geometric mean {geometric_mean(ratios):.2f}, "
        f"worst {min(ratios):.2f}"
    )
