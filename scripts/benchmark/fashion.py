"""Ten minutes on Fashion-MNIST, from Debian's dataset-fashion-mnist package."""

from measure import run_search


def main(directory: str = "/usr/share/datasets/fashion-mnist", timeout: str = "600") -> None:
    measurement, summary = run_search("--data", directory, "--timeout", timeout, watch_memory=True)
    print(measurement.output)
    accuracy = summary["model"]["test"]["accuracy"]["value"]
    print(
        f"Test accuracy {accuracy:.4f} after {measurement.seconds:.0f} s with the "
        f"report, in {measurement.total_mb:.0f} MB for all processes"
    )
