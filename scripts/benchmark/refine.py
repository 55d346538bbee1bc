"""On ten seeds of the reference study: what range_edge names, and what --refine gains."""

import json
import re
import tempfile
from pathlib import Path
from statistics import fmean

from measure import run_python


def main() -> None:
    gains = []
    for seed in range(10):
        with tempfile.TemporaryDirectory() as out:
            summaries = []
            for extra_options in ([], ["--refine"]):
                run_python(
                    "-m",
                    "hpsearch.run",
                    "--no-report",
                    "--seed",
                    seed,
                    "--out",
                    out,
                    *extra_options,
                )
                summaries.append(json.loads(Path(out, "summary.json").read_text()))
        edges = re.findall(r"\w+ edge of \w+", str(summaries[0]["warnings"]))
        before, after = (summary["best"]["test"] for summary in summaries)
        gains.append(after - before)
        print(f"seed {seed}: {edges}; test accuracy {before:.3f}, refined {after:.3f}", flush=True)
    print(f"Gain: mean {fmean(gains):.3f}, minimum {min(gains):.3f}")
