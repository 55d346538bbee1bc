"""ONNX export: a graph from raw columns to predictions."""

from importlib.util import find_spec
from pathlib import Path

from hpsearch._utils import output_files
from hpsearch._utils.files import write_atomically
from hpsearch._utils.text import format_list
from hpsearch.exceptions import InputError, create_missing_extra_error
from hpsearch.problems.tabular.inference import BaseModel


def export_onnx(model: BaseModel, path: Path) -> None:
    if not find_spec("onnx"):
        raise create_missing_extra_error("export", "onnx")
    from hpsearch.problems.tabular.export.model_builder import build_model_proto

    output_files.check_safe_to_overwrite(path, [])
    if path.exists() and path.suffix.lower() != ".onnx":
        raise InputError(f"{path} exists. Nothing was changed; name a file that ends in .onnx.")
    if path.exists():
        with path.open("rb") as file:
            if file.read(1) not in (b"", b"\x08"):  # the tag of ModelProto.ir_version
                raise InputError(f"{path} exists and is not an ONNX model. Nothing was changed.")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(build_model_proto(model).SerializeToString())


def describe_inputs(model: BaseModel) -> str:
    """List the exported model's inputs by format."""
    from hpsearch.problems.tabular.export.columns import INPUT_FORMATS  # requires onnx

    lines = ["Its inputs are:"]
    for kind, input_format in INPUT_FORMATS.items():
        if names := [feature.name for feature in model.schema.features if feature.kind == kind]:
            lines.append(f"  {input_format}: {format_list(names, 12)}")
    return "\n".join(lines)
