"""The model file: a JSON description and the networks' arrays in one .npz, without pickle."""

import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hpsearch._utils import limits
from hpsearch._utils.files import write_atomically
from hpsearch.data.encoding import Encoding
from hpsearch.data.infer.schema import Feature, Schema
from hpsearch.data.training_statistics import TrainingStatistics
from hpsearch.exceptions import InputError
from hpsearch.nn.architecture import Architecture
from hpsearch.nn.hyperparameters import Hyperparameters
from hpsearch.nn.predictor import SCALINGS, Predictor
from hpsearch.problems.tabular.calibration import Calibration
from hpsearch.problems.tabular.ensemble import Ensemble, Member
from hpsearch.problems.tabular.inference import BaseModel

FORMAT = 2
DECODE_ERRORS = (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)

JSON = dict[str, Any]
Arrays = dict[str, Any]


def write_model(path: Path, model: BaseModel) -> None:
    ensemble, encodings = model.ensemble, model.ensemble.encodings
    members = [
        {
            "encoding": encodings.index(member.encoding),
            "hyperparameters": asdict(member.predictor.architecture.hyper),
            "epochs": member.epochs,
            "weight": member.weight,
        }
        for member in ensemble.members
    ]
    stored = {
        "format": FORMAT,
        "schema": asdict(model.schema),
        "classes": model.classes,
        "calibration": msgspec.to_builtins(model.calibration),
        "seen": msgspec.to_builtins(model.seen),
        "encodings": [encoding.to_json() for encoding in encodings],
        "members": members,
        "log_target": ensemble.log_target,
        "target_range": ensemble.target_range,
    }
    arrays: Arrays = {
        f"member{index}.{name}": array
        for index, member in enumerate(ensemble.members)
        for name, array in member.predictor.get_state().items()
    }
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, description=np.array(json.dumps(stored).encode()), **arrays)


def read_model[M: BaseModel](path: Path, model_class: type[M]) -> M:
    """Raises `InputError` if the file is damaged, too large or of a newer format."""
    try:
        size = limits.get_uncompressed_size(path)
        limits.check_limit(limits.MAX_BYTES, size, "bytes unpacked", str(path), "it is not a model")
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        stored = json.loads(arrays.pop("description").item())
        if stored["format"] > FORMAT:
            raise InputError(f"{path} has the newer format {stored['format']}; upgrade hpsearch.")
        if stored["format"] == 1:
            stored, arrays = _migrate_format_1(stored, arrays)
        features = [Feature(**entry) for entry in stored["schema"]["features"]]
        return model_class(
            Schema(**stored["schema"] | {"features": features}),
            stored["classes"],
            _decode_ensemble(stored, arrays, features),
            msgspec.convert(stored.get("calibration", {}), Calibration),
            msgspec.convert(stored.get("seen", {}), TrainingStatistics),
        )
    except InputError:
        raise
    except DECODE_ERRORS as error:
        raise InputError(
            f"{path} is damaged or not an hpsearch model ({error}); "
            "rerun the search command to rewrite it."
        ) from None


def _decode_ensemble(stored: JSON, arrays: Arrays, features: list[Feature]) -> Ensemble:
    encodings = [Encoding.from_json(entry, features) for entry in stored["encodings"]]
    members = []
    for index, entry in enumerate(stored["members"]):
        prefix, encoding = f"member{index}.", encodings[entry["encoding"]]
        state = {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}
        hyperparameters = Hyperparameters(**entry["hyperparameters"])
        outputs = len(stored["classes"]) or 1
        architecture = Architecture(hyperparameters, encoding.layout, outputs, len(state[SCALINGS]))
        if architecture.stack * architecture.count_weights() > sum(a.size for a in state.values()):
            raise ValueError("the architecture has more weights than the stored arrays")
        predictor = Predictor.from_state(architecture, state)
        members.append(Member(encoding, predictor, entry["epochs"], entry["weight"]))
    if not members:
        raise ValueError("members is empty")
    target_range = stored["target_range"]
    return Ensemble(
        members, stored["log_target"], target_range and (target_range[0], target_range[1])
    )


def _migrate_format_1(old: JSON, old_arrays: Arrays) -> tuple[JSON, Arrays]:
    """Format 1 had one network per fold, each with its own encoding. Each becomes a member."""
    hyperparameters, folds = old["hyperparameters"], old["encodings"]
    arrays: Arrays = {}
    for key, array in old_arrays.items():
        fold, layer, name = key.removeprefix("fold").split(".")
        layer_index = int(layer) + bool(hyperparameters["ramps"])  # format 2 has a ramps layer
        arrays[f"member{fold}.{layer_index}.{name}"] = np.atleast_2d(array)[None]
    for index, fold_encoding in enumerate(folds):
        arrays[f"member{index}.{SCALINGS}"] = np.array(
            [[fold_encoding["target_centre"], fold_encoding["target_scale"]]]
        )
    member = {"hyperparameters": hyperparameters, "epochs": None, "weight": 1 / max(1, len(folds))}
    stored = old | {
        "encodings": [
            list(map(_migrate_encoder, fold_encoding["encoders"])) for fold_encoding in folds
        ],
        "members": [member | {"encoding": fold} for fold in range(len(folds))],
        "log_target": False,
        "target_range": None,
    }
    return stored, arrays


def _migrate_encoder(old: JSON) -> JSON:
    if "keys" in old:
        return old | {"one_hot": True}
    if "centre" in old:
        retained = {
            "centre": old["centre"],
            "scale": old["scale"],
            "flags_missing": old["flags_gaps"],
        }
        return retained | {"binary": False, "recurring": [], "smooth": False}
    return old
