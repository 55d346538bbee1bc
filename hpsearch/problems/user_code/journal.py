"""An append-only log of a trial's parameters and reported values, which survives a crash."""

import json
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from hpsearch.pruners.rules import Reports
from hpsearch.search.trial import Result, TrialState

JOURNAL_FILE = ".journal"


@dataclass
class Journal:
    file: IO[bytes] | None = None
    params: dict[str, Any] = field(default_factory=dict)
    dimensions: dict[str, Any] = field(default_factory=dict)
    reports: Reports = field(default_factory=Reports)

    @classmethod
    def recover(cls, directory: Path) -> Journal:
        journal, path = cls(), directory / JOURNAL_FILE
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []  # complete lines
        for line in lines:
            method, *arguments = json.loads(line)
            (journal.report if method == "report" else journal.record_param)(*arguments)
        return journal

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"file": None}  # a trial may be sent to another process

    def record_param(self, name: str, value: Any, dimension: Any) -> None:
        self.params[name], self.dimensions[name] = value, dimension
        self._write_entry("param", name, value, dimension)

    def report(self, step: int, value: float) -> None:
        self.reports.add_value(step, value)
        self._write_entry("report", step, value)

    @property
    def step_count(self) -> int:
        return len(self.reports.values)

    @property
    def last_value(self) -> float:
        return self.reports.values.get(self.reports.last_step, math.nan)

    def build_pruned_result(self) -> Result:
        last = self.last_value
        return Result(TrialState.PRUNED, (last,) if math.isfinite(last) else ())

    def attach_to(self, result: Result) -> Result:
        steps = sorted(self.reports.values)
        return replace(
            result,
            curve=[self.reports.values[step] for step in steps],
            steps=[] if self.reports.last_step == len(steps) - 1 else steps,
            params=self.params,
            dimensions=self.dimensions,
        )

    def _write_entry(self, *entry: Any) -> None:
        if self.file:
            self.file.write(f"{json.dumps(entry)}\n".encode())
