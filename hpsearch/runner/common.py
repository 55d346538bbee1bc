"""Setup that all kinds of run share: a cluster, a manifest and a output directory."""

import math
import re
from importlib.util import find_spec
from pathlib import Path

from hpsearch._utils.text import BestEffortStream
from hpsearch.config.settings import Settings
from hpsearch.exceptions import create_missing_extra_error
from hpsearch.search.manifest import Manifest, get_versions
from hpsearch.search.pool import Pool
from hpsearch.search.problem import ProblemSpec
from hpsearch.search.space import Params, Space

MAX_NAME_BYTES = 100  # for each of a name's two parts; file systems allow 255 in all


def open_dask_pool(address: str, start_time: float, timeout: float | None, *, quiet: bool) -> Pool:
    if not find_spec("distributed"):
        raise create_missing_extra_error("--dask", "dask")
    from hpsearch.execution.dask_pool import DaskPool

    def print_note(line: str) -> None:
        if not quiet:
            BestEffortStream("stderr").write(f"\n{line}\n")  # below the progress bar

    return DaskPool(address, deadline=start_time + (timeout or math.inf), print_note=print_note)


def create_manifest(
    settings: Settings, problem: ProblemSpec, space: Space, try_first: tuple[Params, ...]
) -> Manifest:
    return Manifest(
        problem=problem,
        parameters=space.to_table(),
        try_first=try_first,
        search=settings.search,
        invocation=settings.invocation,
        versions=get_versions(),
    )


def get_output_directory(settings: Settings, name: str) -> Path:
    out = settings.execution.out
    return Path(out).expanduser() if out else Path("studies", name)


def build_directory_name(*parts: str) -> str:
    parts = tuple(re.sub(r"[^\w .-]", "_", part[:60]) for part in parts)
    shortened = [part.encode()[:MAX_NAME_BYTES].decode(errors="ignore") for part in parts]
    return "-".join(shortened).strip(". ")
