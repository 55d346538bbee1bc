"""Loads an Optuna objective from a reference or a pickle, and calls it for each trial."""

import importlib
import importlib.util
import math
import multiprocessing
import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from hpsearch._utils.text import format_suggestion, format_user_traceback
from hpsearch.exceptions import InputError
from hpsearch.problems.user_code.journal import Journal
from hpsearch.problems.user_code.pickling import load_objective
from hpsearch.problems.user_code.trial_process import Terminated, TrialContext
from hpsearch.search.problem import Job
from hpsearch.search.space import Params
from hpsearch.search.trial import Result, TrialState

if TYPE_CHECKING:
    from hpsearch.problems.user_code.optuna_trial import JournalledTrial

MAX_ATTRIBUTE_DEPTH = 20


@dataclass
class Function:
    source: str | bytes  # FILE.py:NAME, MODULE:NAME, or a pickle made by this run
    direction: str
    try_first: tuple[Params, ...]
    call: Callable[..., Any] = field(init=False, repr=False)

    def load(self) -> None:
        import optuna  # noqa: F401 - slow, so it must not count against the first trial's timeout

        if isinstance(self.source, str):
            self.call = import_objective(self.source)
            return
        try:
            self.call = load_objective(self.source)
        except Exception as error:
            raise InputError(f"A worker cannot load the objective: {error}.") from None

    def run(self, context: TrialContext, journal: Journal) -> Result:
        import optuna

        random.seed(context.seed)
        np.random.seed(context.seed)  # noqa: NPY002
        trial = self.create_trial(context.job, journal)
        try:
            returned = self.call(trial)
        except optuna.TrialPruned:
            result = journal.build_pruned_result()
        except Terminated:
            raise
        except BaseException as error:
            cause, traceback = _to_json(
                [f"{type(error).__name__}: {error}", format_user_traceback(error)]
            )
            print(traceback, file=sys.stderr)
            result = Result.from_error(cause, traceback=traceback)
        else:
            result = _convert_return_value(returned)
            # As with Optuna's WilcoxonPruner: the value is an estimate from a part of the steps.
            is_partial = journal.step_count < context.job.pruning_rule.step_count
            if result.is_complete and trial.is_pruning_advised and is_partial:
                result = replace(result, state=TrialState.PRUNED)
        return replace(
            result,
            attributes=_to_json(trial.raw_user_attrs) | result.attributes,
            constraints=trial.constraints,
            details={"has_duplicate_step": True} if trial.has_duplicate_step else {},
        )

    def create_trial(self, job: Job, journal: Journal) -> JournalledTrial:
        from hpsearch.problems.user_code.optuna_trial import JournalledTrial

        assert job.trial
        is_enqueued = job.trial.study.round == 1 and job.trial.number < len(self.try_first)
        enqueued = self.try_first[job.trial.number] if is_enqueued else {}
        return JournalledTrial(job, enqueued, self.direction, journal)


def _convert_return_value(returned: Any) -> Result:
    if isinstance(returned, list | tuple) or getattr(returned, "shape", None):
        if len(returned) > 1:
            raise InputError(
                f"The objective returned {len(returned)} values. Multiple objectives are "
                "not supported; return one number, such as a weighted sum."
            )
        returned = next(iter(returned), None)
    try:
        value = float(returned)
    except TypeError, ValueError:
        return Result.from_error(f"the objective returned {returned!r}, which is not a number")
    if not math.isfinite(value):
        return Result.from_error(f"the objective returned {str(value).replace('nan', 'NaN')}")
    return Result(TrialState.COMPLETE, (value,))


def _to_json(value: Any, ancestors: tuple[int, ...] = ()) -> Any:
    """Optuna's in-memory storage accepts any object as an attribute; its databases need JSON."""
    if id(value) in ancestors or len(ancestors) > MAX_ATTRIBUTE_DEPTH:
        return "..."
    ancestors = (*ancestors, id(value))
    try:
        if hasattr(value, "tolist") and not isinstance(value, type):
            value = value.tolist()
        if isinstance(value, dict):
            return {str(_to_json(key)): _to_json(item, ancestors) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [_to_json(item, ancestors) for item in value]
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            return int(value) if isinstance(value, int) else float(value)  # not a subclass
        return str(value).encode(errors="backslashreplace").decode()
    except Exception:  # an unserializable attribute must not fail a finished trial
        return f"<{type(value).__name__}>"


class _StudyStarted(BaseException):
    """A `BaseException`, so that the user's `except Exception` does not catch it."""


def import_objective(reference: str) -> Callable[..., Any]:
    location, _, name = reference.rpartition(":")
    try:
        with _forbid_studies():
            is_file = location.endswith(".py")
            module = _import_file(Path(location)) if is_file else _import_module(location)
    except _StudyStarted:
        raise InputError(
            f"Importing {location} starts a study. Move that code under "
            '`if __name__ == "__main__":`, and hpsearch will run the trials.'
        ) from None
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"Importing {location} failed:\n{format_user_traceback(error)}") from None
    # Preload it instead of `__main__`, or each data loader worker would import it again.
    multiprocessing.set_forkserver_preload([module.__name__])
    function = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if callable(value)]
        suggestion = format_suggestion(name, known) if known else "."
        raise InputError(f'{location} has no function "{name}"{suggestion}')
    return function


def _import_file(path: Path) -> ModuleType:
    """Execute the file as `python FILE.py` would, but not under the name `__main__`."""
    if not path.is_file():
        raise InputError(f"{path} does not exist; every worker needs the objective's file.")
    path = path.resolve()
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]
    name = f"_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Not from cached bytecode, which misses an edit within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, os.getcwd())
    sys.argv = [name]
    return importlib.import_module(name)


@contextmanager
def _forbid_studies() -> Iterator[None]:
    import optuna

    def raise_study_started(*arguments: Any, **options: Any) -> NoReturn:
        raise _StudyStarted

    package = sys.modules["hpsearch"]
    optimize, ask = optuna.Study.optimize, optuna.Study.ask
    optuna.Study.optimize = optuna.Study.ask = vars(package)["tune"] = raise_study_started  # type: ignore[method-assign]
    try:
        yield
    finally:
        optuna.Study.optimize, optuna.Study.ask = optimize, ask  # type: ignore[method-assign]
        del vars(package)["tune"]
