"""Hashes of the user's code that ignore comments and formatting."""

import argparse
import ast
import dis
import hashlib
import inspect
import io
import os
import threading
import types
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from hpsearch.problems.user_code.pickling import ObjectivePickler, is_main_definition
from hpsearch.problems.user_code.source_files import SourceFinder, parse_python

OBJECTIVE_KEY = "<objective>"  # stands for a function that was passed in Python
IGNORED_CLASS_ATTRIBUTES = {
    *("__dict__", "__weakref__", "__doc__", "__firstlineno__", "__static_attributes__"),
    *("__annotate_func__", "__annotations_cache__", "__slotnames__", "_abc_impl"),
    *("__dataclass_fields__", "__dataclass_params__"),
}

type Fingerprints = dict[str, str]  # by the file's path from the entry script's directory


def hash_bytes(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def combine_fingerprints(fingerprints: Fingerprints) -> str:
    return hash_bytes(repr(sorted(fingerprints.items())).encode())


def hash_file(path: Path) -> str | None:
    """Return None if `path` cannot be read."""
    try:
        status = path.stat()
        return _hash_file_version(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


@lru_cache(maxsize=10_000)
def _hash_file_version(path: Path, *_: int) -> str:
    source = path.read_bytes()
    if path.suffix != ".py" or not (tree := parse_python(source)):
        return hash_bytes(source)
    for node in ast.walk(tree):
        is_definition = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if is_definition and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return hash_bytes(ast.unparse(tree).encode(errors="backslashreplace"))


class SourceMonitor:
    """The fingerprints of the source that a run's trials must all have."""

    def __init__(self, directory: Path, fingerprints: Mapping[str, str]) -> None:
        self.directory, self.fingerprints = directory, dict(fingerprints)
        self.lock = threading.Lock()

    def __reduce__(self) -> Any:
        return SourceMonitor, (self.directory, self.fingerprints)

    def get_key(self, path: str | Path) -> str:
        return Path(os.path.relpath(path, self.directory)).as_posix()

    def add_files(self, paths: Iterable[str | Path]) -> Fingerprints:
        """Return the fingerprints of the files that were not yet monitored."""
        with self.lock:
            keys = [key for key in map(self.get_key, paths) if key not in self.fingerprints]
            added = {key: digest for key in keys if (digest := hash_file(self.directory / key))}
            self.fingerprints = self.fingerprints | added  # other threads may be reading it
        return added

    def find_changed_files(self) -> list[str]:
        return [
            key
            for key, digest in self.fingerprints.items()
            if key != OBJECTIVE_KEY and hash_file(self.directory / key) != digest
        ]


def hash_objective(objective: Any, finder: SourceFinder) -> str:
    """Hash its code and captured values, and add the modules that it uses to `finder`."""
    file = io.BytesIO()
    _CanonicalPickler(file, finder).dump(objective)
    return hash_bytes(file.getbuffer())


class _CanonicalPickler(ObjectivePickler):
    """Omits what differs between processes or layouts: ids, line numbers and the order of sets.

    Its output is never loaded.
    """

    def __init__(self, file: io.BytesIO, finder: SourceFinder) -> None:
        super().__init__(file)
        self.finder, self.searched_modules = finder, set[str]()

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:  # pickle would record which equal strings are one object
            return value.encode(errors="backslashreplace")
        return repr(sorted(map(repr, value))).encode() if type(value) in (set, frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return _reduce_to_list(self._list_instructions(value))
        if isinstance(value, types.ModuleType):
            self._add_module(value.__name__)
        if not isinstance(value, type | types.FunctionType):
            if type(value).__module__.startswith("torch") and hasattr(value, "detach"):
                return _reduce_to_list(_convert_tensor(value))
            return super().reducer_override(value)
        self._add_module(value.__module__)
        if not is_main_definition(value) and "<" not in value.__qualname__:
            return super().reducer_override(value)
        if isinstance(value, type):
            attributes = [
                item for item in vars(value).items() if item[0] not in IGNORED_CLASS_ATTRIBUTES
            ]
            return _reduce_to_list([value.__qualname__, value.__bases__, *attributes])
        used_globals = [
            (name, _select_attribute(value.__globals__[name], attribute))
            for name, attribute in dict.fromkeys(_list_global_reads(value.__code__))
            if name in value.__globals__
        ]
        defaults = value.__defaults__, value.__kwdefaults__
        return _reduce_to_list([value.__code__, defaults, value.__closure__, used_globals])

    def _add_module(self, name: str | None) -> None:
        if name and name != "__main__" and name not in self.searched_modules:
            self.searched_modules.add(name)
            self.finder.add_module(name, list(self.finder.search_path))

    def _list_instructions(self, code: types.CodeType) -> Iterator[Any]:
        instructions = [entry for entry in dis.get_instructions(code) if entry.opname != "NOP"]
        module = ""
        for instruction in instructions:
            name, argument = instruction.opname, instruction.argval
            if instruction.jump_target is not None:
                argument = sum(other.offset < instruction.jump_target for other in instructions)
            elif name == "IMPORT_NAME":
                self._add_module(module := argument)
            elif name == "IMPORT_FROM":
                self._add_module(f"{module}.{argument}")
            is_structured = isinstance(argument, types.CodeType | frozenset)
            yield name, argument if is_structured else repr(argument)


def _reduce_to_list(items: Iterable[Any]) -> Any:
    """A reduction whose items are pickled after the object is memoized, so cycles end."""
    return list, (), None, iter(items)


def _convert_tensor(tensor: Any) -> list[Any]:
    """PyTorch pickles a tensor together with its memory address."""
    parts = [tensor.detach().cpu()]
    if "sparse" in str(tensor.layout):
        coordinates = parts[0].to_sparse().coalesce()
        parts = [coordinates.indices(), coordinates.values()]
    return [(part.float() if "bfloat" in str(part.dtype) else part).numpy() for part in parts]


def _select_attribute(value: Any, attribute: str | None) -> Any:
    """An objective that reads `args.epochs` does not depend on `args.trials`."""
    if isinstance(value, argparse.Namespace | types.SimpleNamespace) and attribute:
        return vars(value).get(attribute, value)
    return value


def _list_global_reads(code: types.CodeType) -> Iterator[tuple[str, str | None]]:
    """Each global name that is read, with the attribute that is then read from it."""
    for instruction, following in pairwise(dis.get_instructions(code)):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval, following.argval if following.opname == "LOAD_ATTR" else None
        elif inspect.iscode(instruction.argval):
            yield from _list_global_reads(instruction.argval)
