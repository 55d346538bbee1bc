"""Memory and output directory size after 200 and after 2,000 trials on a tiny table."""

import tempfile
from pathlib import Path

from measure import run_python
from million import write_table


def main() -> None:
    for trials in (200, 2000):
        with tempfile.TemporaryDirectory() as temp_directory:
            table, out = (
                write_table(Path(temp_directory, "t.csv"), 100, 1),
                Path(temp_directory, "out"),
            )
            options = ["--data", table, "--epochs", 1, "--trials", trials, "--no-report"]
            measurement = run_python(
                "-m", "hpsearch", "run", *options, "--out", out, watch_memory=True
            )
            candidates = list((out / "candidates").iterdir())
            print(
                f"{trials:,} trials: {measurement.main_mb:.0f} MB in the main process and "
                f"{measurement.worker_mb:.0f} in a worker; {len(candidates)} candidates of "
                f"{sum(path.stat().st_size for path in candidates) / 1e6:.1f} MB; study.db "
                f"{(out / 'study.db').stat().st_size / 1e6:.1f} MB"
            )
