"""Finds the user's source files without running them."""

import ast
import glob
import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

MAX_SOURCE_BYTES = 16 << 20
SHELL_SUFFIXES = {".sh", ".bash", ".zsh", ".sbatch"}
SOURCE_SUFFIXES = {
    *SHELL_SUFFIXES,
    *(".py", ".r", ".jl", ".js", ".mjs", ".ts", ".lua", ".rb", ".pl", ".m", ".go", ".java"),
    *(".scala", ".jar", ".bat", ".ps1", ".yaml", ".yml", ".toml", ".ini", ".gin"),
}
CONFIG_WORD = re.compile(r"(?i)conf(ig|s?\b)|cfg")
OUTPUT_OPTION = re.compile(r"(?i)^>|^-o$|(?<![a-z])(out|save|log|result|dump|write|export)")
LIBRARY_DIRECTORIES = (
    *(Path(sysconfig.get_path(kind)).resolve() for kind in ("purelib", "platlib", "stdlib")),
    Path(__file__).resolve().parents[2],
)


def is_user_file(path: Path) -> bool:
    """False for libraries, for programs such as the interpreter, and for non-files."""
    if "site-packages" in path.parts:  # without a system call, for a library's thousands of files
        return False
    with suppress(OSError, ValueError):  # a command's word need not be a valid path
        resolved = path.resolve()
        if {"site-packages", "dist-packages"}.isdisjoint(resolved.parts):
            is_library = any(map(resolved.is_relative_to, LIBRARY_DIRECTORIES))
            return not is_library and path.is_file() and path.stat().st_size <= MAX_SOURCE_BYTES
    return False


def list_imported_files(module_names: Iterable[str], created_before: float) -> list[str]:
    """The user's files among these entries of `sys.modules`.

    Libraries generate modules too. Those are newer than the process, or outside `sys.path`.
    """
    modules = (sys.modules.get(name) for name in module_names if name != "__main__")
    files = (vars(module).get("__file__") for module in modules if type(module) is type(sys))
    paths = (Path(os.path.abspath(file)) for file in files if isinstance(file, str))
    roots = [os.path.abspath(entry) for entry in ["", *sys.path]]
    return [
        str(path)
        for path in paths
        if is_user_file(path)
        and any(map(path.is_relative_to, roots))
        and path.stat().st_mtime < created_before
    ]


def parse_python(source: bytes) -> ast.Module | None:
    """None for invalid source. Lazy imports are read as ordinary ones, by any Python version."""
    with suppress(SyntaxError, ValueError, RecursionError):
        return ast.parse(re.sub(rb"(?m)^([ \t]*)lazy (?=import |from )", rb"\1", source))
    return None


class SourceFinder:
    """Collects files, and those that they import or run in turn, in the order of discovery."""

    def __init__(self, directory: Path) -> None:
        """`directory` is the working directory of the user's code."""
        self.directory = directory
        self.search_path = [directory, *(directory / entry for entry in sys.path if entry)]
        self.files: dict[Path, None] = {}

    def add_command(self, words: Sequence[str], script_directory: Path | None = None) -> None:
        """Add scripts and configuration files, but no file that the command may write."""
        for previous, word in zip(["", *words], words):
            if previous == "-m":
                self.add_module(word, self.search_path)
                self.add_module(f"{word}.__main__", self.search_path)
            elif previous == "cd":
                script_directory = self.directory / word
            elif re.fullmatch(r"-\w*c", previous) and " " in word:
                self._add_shell_source(word, script_directory)
            option, _, value = word.rpartition("=")
            option = option or (previous if previous.startswith(("-", ">")) else "")
            if OUTPUT_OPTION.search(option) or "{trial_" in value:
                continue
            is_config = option == "-c" or CONFIG_WORD.search(f"{option} {Path(value).name}")
            value = re.sub(r"^\$.*?/", "", value)  # as in $ROOT/train.py
            pattern = re.sub(r"\{[^{}]+\}", "*", glob.escape(value))  # as in models/{name}.py
            for directory in filter(None, (self.directory, script_directory)):
                names = glob.glob(pattern, root_dir=directory) if Path(value).suffix else [value]
                for path in (directory / name for name in sorted(names)):
                    if is_user_file(path) and (is_config or self._is_source(path)):
                        self.add_file(path)

    def add_module(self, name: str, search_path: Iterable[Path]) -> None:
        """Add the module and its parent packages."""
        for directory in search_path:
            for part in filter(None, name.split(".")):
                directory /= part
                for path in (directory / "__init__.py", directory.with_name(f"{part}.py")):
                    if os.path.isfile(path) and is_user_file(path):
                        self.add_file(path)

    def add_file(self, path: Path) -> None:
        path = Path(os.path.abspath(path))
        if path in self.files or not is_user_file(path):
            return
        self.files[path] = None
        source = path.read_bytes()
        shebang = source.partition(b"\n")[0] if source.startswith(b"#!") else b""
        if path.suffix == ".py" or b"python" in shebang:
            self._add_imports(path, source)
        elif path.suffix in SHELL_SUFFIXES or shebang.endswith(b"sh"):
            self._add_shell_source(source.decode(errors="replace"), path.parent)

    def _is_source(self, path: Path) -> bool:
        is_program = not path.suffix and os.access(path, os.X_OK) and not path.is_symlink()
        is_local = path.resolve().is_relative_to(self.directory.resolve())
        return path.suffix.lower() in SOURCE_SUFFIXES or (is_program and is_local)

    def _add_shell_source(self, source: str, script_directory: Path | None) -> None:
        with suppress(ValueError):  # unbalanced quotes, as in a here-document
            lexer = shlex.shlex(source, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            self.add_command(list(lexer), script_directory)

    def _add_imports(self, path: Path, source: bytes) -> None:
        if not (tree := parse_python(source)):
            return
        directories = [path.parent, *_find_added_directories(tree, path, self.directory)]
        self.search_path += [entry for entry in directories if entry not in self.search_path]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self.add_module(alias.name, list(self.search_path))
            elif isinstance(node, ast.ImportFrom):
                search_path = path.parents[node.level - 1 :][:1] if node.level else self.search_path
                for alias in node.names:
                    self.add_module(f"{node.module or ''}.{alias.name}", list(search_path))
            elif isinstance(node, ast.Call) and "import_module" in ast.unparse(node.func)[-13:]:
                for name in _list_strings(node):
                    self.add_module(name, list(self.search_path))


def _find_added_directories(tree: ast.Module, path: Path, directory: Path) -> Iterator[Path]:
    """Yield what `sys.path.insert(0, ...)` may add: parent directories and named ones."""
    for node in ast.walk(tree):
        is_method_call = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
        if is_method_call and ast.unparse(node.func.value) == "sys.path":  # type: ignore[attr-defined]
            for base in (directory, *path.parents[:3]):
                yield from (base / name for name in ["", *_list_strings(node)])


def _list_strings(tree: ast.AST) -> list[str]:
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]
