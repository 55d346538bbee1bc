"""Benchmarks: python scripts/benchmark NAME. They need the extra "benchmark" on idle Linux."""

import argparse
import compileall
from importlib import import_module
from pathlib import Path

import hpsearch

BENCHMARK_NAMES = [
    *("suite", "million", "long_search", "fashion", "big_files"),
    *("intervals", "prediction_intervals", "one_row"),
    *("tuning", "tuning_stress", "own_code"),
    *("reference", "pruned", "refine", "training", "scaling"),
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", choices=BENCHMARK_NAMES)
parser.add_argument("rest", nargs=argparse.REMAINDER, help="the benchmark's own arguments")
arguments = parser.parse_args()
compileall.compile_dir(Path(hpsearch.__file__).parent, quiet=1)  # as an installed package is
import_module(arguments.name).main(*arguments.rest)
