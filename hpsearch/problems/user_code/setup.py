"""Builds the problem's specification, search space and source monitor from the options."""

import os
import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpsearch._utils.options import get_identity_values
from hpsearch._utils.redaction import (
    find_secrets,
    redact_command,
    redact_options,
    redact_parameter,
    redact_parameters,
)
from hpsearch.config.code_options import CodeOptions
from hpsearch.exceptions import InputError
from hpsearch.problems.user_code import function
from hpsearch.problems.user_code.command import (
    Command,
    build_parameter_checks,
    check_shell_script,
    split_command,
)
from hpsearch.problems.user_code.fingerprints import (
    OBJECTIVE_KEY,
    SourceMonitor,
    combine_fingerprints,
    hash_objective,
)
from hpsearch.problems.user_code.pickling import dump_objective
from hpsearch.problems.user_code.records import COMMAND, OBJECTIVE, CodeFacts
from hpsearch.problems.user_code.source_files import SourceFinder
from hpsearch.problems.user_code.trial_process import UserCode
from hpsearch.search.problem import ProblemSpec
from hpsearch.search.space import Params, Space
from hpsearch.search.trial import Direction


@dataclass(frozen=True)
class CodeSetup:
    code: UserCode
    name: str  # of the run and its default output directory
    description: ProblemSpec
    space: Space
    try_first: tuple[Params, ...]
    sources: SourceMonitor
    referenced_files: list[Path]  # referenced directly by the objective or the command

    @property
    def facts(self) -> CodeFacts:
        """The stored metadata, with the source files discovered so far."""
        fingerprints = self.sources.fingerprints
        facts = CodeFacts(**self.description.facts)
        return replace(facts, fingerprint=combine_fingerprints(fingerprints), sources=fingerprints)


def build_code_setup(options: CodeOptions, parameters: Any, try_first: Any) -> CodeSetup:
    """Validate `parameters` and `try_first`, which are raw user input, and build the setup."""
    if options.objective is not None and options.command:
        raise InputError("Pass either objective or command, not both.")
    finder = SourceFinder(Path(os.path.abspath(options.directory)))
    if options.command:
        return _build_command_setup(options, options.command, parameters, try_first, finder)
    if parameters:
        raise InputError("objective declares its ranges in code; remove [parameters].")
    return _build_objective_setup(options, try_first, finder)


def _build_command_setup(
    options: CodeOptions, command: str, parameters: Any, try_first: Any, finder: SourceFinder
) -> CodeSetup:
    if not options.metric:
        raise InputError("command needs metric: the name of the score that it prints.")
    checks = build_parameter_checks(parameters)
    space, words = Space.parse(parameters, checks), split_command(command, checks)
    check_shell_script(words, space)
    entries = tuple(map(redact_parameters, space.parse_try_first(try_first, checks)))
    secret_params = _map_secret_params(space)
    secrets = find_secrets(command)
    for (name, _), value in secret_params.items():
        secrets += find_secrets(shlex.quote(f"--{name}={value}")) or [str(value)]
    redacted = redact_command(command)
    finder.add_command(words)
    sources = _monitor_sources(finder, finder.directory)
    spec = ProblemSpec(
        kind=COMMAND,
        value_name=options.metric,
        direction=Direction(options.direction),
        identity=redact_options(get_identity_values(options)),
        facts=_build_facts(options, redacted, finder),
    )
    redacted_words = split_command(redacted, checks)
    script = next(
        (word for word in redacted_words[1:] if Path(word).suffix[1:].isalpha()), redacted_words[0]
    )
    return CodeSetup(
        Command(words, options.metric, secrets, secret_params),
        Path(script).stem,
        spec,
        Space.from_table(redact_parameters(space.to_table())),
        entries,
        sources,
        [finder.directory / word for word in words if os.path.isfile(finder.directory / word)],
    )


def _map_secret_params(space: Space) -> dict[tuple[str, Any], Any]:
    """Map (name, redacted value) to the secret. The search stores only the redacted value."""
    secrets: dict[tuple[str, Any], Any] = {}
    for name, values in space.to_table().items():
        for value in values if isinstance(values, list) else [values]:
            if (redacted := redact_parameter(name, value)) != value:
                if (name, redacted) in secrets:
                    raise InputError(f"The choices of {name} differ only in a secret; keep one.")
                secrets[name, redacted] = value
    return secrets


def _monitor_sources(finder: SourceFinder, directory: Path) -> SourceMonitor:
    sources = SourceMonitor(directory, {})
    sources.add_files(finder.files)
    return sources


def _build_facts(options: CodeOptions, name: str, finder: SourceFinder | None) -> dict[str, Any]:
    script = next((os.path.relpath(path) for path in finder.files), None) if finder else None
    return vars(CodeFacts(name, options.metric, "", options.trial_timeout, script=script))


def _label_value(value: Any) -> Any:
    from hpsearch.problems.user_code.optuna_trial import to_label  # loads Optuna

    return to_label(value)


def _build_objective_setup(options: CodeOptions, try_first: Any, finder: SourceFinder) -> CodeSetup:
    objective, source = options.objective, options.objective
    if isinstance(objective, str):
        module, _, function_name = objective.rpartition(":")
        directory = finder.directory
        if module.endswith(".py"):
            path = Path(module).expanduser().resolve()
            source, directory = f"{path}:{function_name}", path.parent
            finder.add_file(path)
        else:
            finder.add_module(module, list(finder.search_path))
        label = f"{Path(module).name}:{function_name}"
        name = f"{Path(module).name.removesuffix('.py')}-{function_name}"
        sources, facts = _monitor_sources(finder, directory), _build_facts(options, label, finder)
    else:
        try:
            source, digest = dump_objective(objective), hash_objective(objective, finder)
        except Exception as error:
            raise InputError(f"The objective cannot be sent to a worker: {error}.") from None
        label = getattr(objective, "__name__", type(objective).__name__)
        sources = _monitor_sources(finder, Path(os.path.abspath(sys.path[0])))
        sources.fingerprints = {OBJECTIVE_KEY: digest} | sources.fingerprints
        # Different functions may have the same name.
        name = f"{label}-{combine_fingerprints(sources.fingerprints)[:6]}"
        facts = _build_facts(options, label, None)
    entries = tuple(try_first) if isinstance(try_first, list | tuple) else (try_first,)
    if not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"try_first must hold tables of names and values, not {try_first!r}.")
    entries = tuple({name: _label_value(value) for name, value in e.items()} for e in entries)
    spec = ProblemSpec(
        kind=OBJECTIVE,
        value_name=options.metric or "value",
        direction=Direction(options.direction),
        identity=get_identity_values(options) | {"objective": label},
        open_space=True,
        warmup_steps=0,
        facts=facts,
    )
    code = function.Function(source, options.direction, entries)
    named_files = list(finder.files)[:1] if isinstance(objective, str) else []
    return CodeSetup(code, name, spec, Space({}, {}), entries, sources, named_files)
