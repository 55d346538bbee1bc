import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hpsearch

LAYERS = """_version exceptions _utils metrics nn data samplers pruners config search storage
execution analysis reporting problems experiments runner network_objective api sklearn cli run
__main__ __init__""".split()  # noqa: SIM905
PACKAGE = Path(hpsearch.__file__).parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def list_imports(source):
    """At any depth, so also inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def sort_modules(sources):
    """Raises `graphlib.CycleError` for an import cycle."""
    graph = {
        module: {
            name if name in sources else name.rpartition(".")[0] for name in list_imports(text)
        }
        for module, text in sources.items()
    }
    return list(graphlib.TopologicalSorter(graph).static_order())


def test_a_cycle_through_a_function_level_import_is_detected():
    with pytest.raises(graphlib.CycleError):
        sort_modules({"p.a": "import p.b", "p.b": "def f():\n from p.a import name"})


def test_there_is_no_import_cycle():
    sources = {module: path.read_text(encoding="utf-8") for module, path in SOURCES.items()}
    assert set(sort_modules(sources)) >= set(SOURCES)


def test_imports_run_one_way_and_need_no_posix_module():
    for path in SOURCES.values():
        layer = Path(path.relative_to(PACKAGE).parts[0]).stem
        for module in list_imports(path.read_text(encoding="utf-8")):
            package, *parts = module.split(".")
            assert package not in ("fcntl", "resource", "pwd", "termios"), path
            if package == "hpsearch" and parts:
                assert LAYERS.index(parts[0]) <= LAYERS.index(layer), (path, module)


def test_no_private_module_of_optuna_or_loky_is_imported():
    for path in SOURCES.values():
        imports = list_imports(path.read_text(encoding="utf-8"))
        assert not [name for name in imports if re.match(r"(optuna|loky)\b.*\._", name)], path


@pytest.mark.parametrize(
    "modules",
    ["hpsearch.execution.local_worker, hpsearch.problems.tabular.problem", "hpsearch.cli.commands"],
)
def test_workers_and_the_parser_load_no_slow_library(modules):
    slow = {"optuna", "pandas", "pyarrow", "scipy", "matplotlib", "sqlalchemy"}
    code = f"import sys, {modules}; print(*sys.modules)"
    assert not slow & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
