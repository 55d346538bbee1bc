"""The reference study with TPE and successive halving, against the JAX peer."""

from statistics import median

from measure import run_python, run_search
from reference import PEER_SCRIPT

from hpsearch.data.dataset import DIGITS_PATH


def main() -> None:
    runs = {"hpsearch": [], "jax": []}
    for seed in range(5):
        options = ["--samplers", "tpe", "--pruner", "halving", "--no-report", "--seed", seed]
        measurement, summary = run_search(*options)
        runs["hpsearch"].append((measurement.seconds, summary["best"]["validation"]))
        # The peer takes no seed; its workers' timing varies its runs.
        peer = run_python(PEER_SCRIPT, "jax", DIGITS_PATH, "--sampler", "tpe", "--prune")
        runs["jax"].append((peer.seconds, float(peer.output.split()[-1])))
    for name, results in runs.items():
        seconds, best_scores = zip(*results)
        ratio = median(seconds) / median(time for time, _ in runs["hpsearch"])
        print(f"{name:9}{median(seconds):5.1f} s  ratio {ratio:.2f}", end="  ")
        print(f"winner {median(best_scores):.3f} {best_scores}")
