"""The candidate trials for the saved model, and their weights in the output directory."""

import re
from bisect import insort
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np

from hpsearch._utils import output_files
from hpsearch._utils.files import PARTIAL_SUFFIX, write_atomically
from hpsearch.nn.predictor import State
from hpsearch.problems.tabular.model_file import DECODE_ERRORS
from hpsearch.search.problem import MIN_SCORE_KEY
from hpsearch.search.records import Run
from hpsearch.search.trial import ScoreKey, Trial

# The best trials of a long search are similar, so the first trials are kept for diversity.
BEST_TRIAL_COUNT, FIRST_TRIAL_COUNT = 20, 12
WEIGHTS_FILE_PATTERN = rf"\.?[0-9a-f]{{6}}-[a-z]+(-\d+){{3}}\.npz(\.\d+{PARTIAL_SUFFIX})?"


class Candidates:
    """An `ArtifactStore`. The candidate set depends only on the results, not on their order of
    arrival, and its size is bounded."""

    def __init__(self, run: Run, output_directory: Path, *, ensemble: bool) -> None:
        self.run, self.directory = run, output_directory / output_files.CANDIDATES
        self.prefix = run.manifest.hash_identity()  # distinguishes another study's files
        self.n_best, self.n_first = (BEST_TRIAL_COUNT, FIRST_TRIAL_COUNT) if ensemble else (1, 0)
        self.best: list[Trial] = []
        self.first: list[Trial] = []
        for trial in run.rank_trials():
            self._add_trial(trial)

    def get_ranked_trials(self) -> list[Trial]:
        """Best first."""
        return self.run.rank_trials({trial.id: trial for trial in self.best + self.first}.values())

    def get_min_score_key(self) -> ScoreKey:
        if self.n_first or not self.best:
            return MIN_SCORE_KEY
        return self.best[-1].result.get_score_key(self.run.sign)

    def store_arrays(self, trial: Trial, arrays: State) -> None:
        self._add_trial(trial)
        if any(trial is candidate for candidate in self.best + self.first):
            self.save_weights(trial, arrays)
            self._remove_files_except(self.best + self.first)

    def save_weights(self, trial: Trial, state: State) -> None:
        with (
            write_atomically(self._get_path(trial)) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            np.savez(file, **cast(dict[str, Any], state))

    def load_weights(self, trial: Trial) -> State | None:
        """None if the file is missing or damaged."""
        try:
            with self._get_path(trial).open("rb") as file:
                return dict(np.load(file, allow_pickle=False))
        except (OSError, *DECODE_ERRORS):
            return None

    def delete_files(self) -> None:
        self._remove_files_except([])
        with suppress(OSError):  # missing, or contains the user's files
            self.directory.rmdir()

    def _add_trial(self, trial: Trial) -> None:
        insort(self.best, trial, key=lambda candidate: candidate.get_rank_key(self.run.sign))
        insort(
            self.first,
            trial,
            key=lambda candidate: (candidate.study.round, candidate.number, candidate.study),
        )
        del self.best[self.n_best :], self.first[self.n_first :]

    def _remove_files_except(self, trials: list[Trial]) -> None:
        retained_paths = {self._get_path(trial) for trial in trials}
        for path in self.directory.glob("*"):
            if path not in retained_paths and re.fullmatch(WEIGHTS_FILE_PATTERN, path.name):
                path.unlink(missing_ok=True)

    def _get_path(self, trial: Trial) -> Path:
        name = "-".join(map(str, (self.prefix, *trial.study, trial.number)))
        return self.directory / f"{name}.npz"
