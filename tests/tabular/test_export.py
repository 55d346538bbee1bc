import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from hpsearch.data.encoding import ENCODERS
from hpsearch.nn.layers import Layer
from hpsearch.problems.tabular.export import columns, layers
from hpsearch.problems.tabular.export.columns import INPUT_FORMATS
from tests.tabular.helpers import RELEASED, run_cli, train_model

LAYER_CONFIGS = [
    {"embedding": "piecewise_linear", "pieces": 8, "value_vectors": True, "input_scale": True},
    {"embedding": "periodic", "activation": "silu", "dropout": 0.1},
    {"ramps": 4, "activation": "tanh", "batch_norm": True, "depth": 2},
    {"activation": "sigmoid"},
    {"depth": 0},
]


def make_order_table(rows, seed):
    rng = np.random.default_rng(seed)
    hours = pd.to_timedelta(rng.integers(0, 24 * 900, rows), "h")
    frame = pd.DataFrame(
        {
            "prediction": rng.normal(50, 10, rows),  # collides with the output name
            "tariff (€)": rng.integers(1, 15, rows) / 10,
            "shop": rng.choice([f"McShop {i}" for i in range(12)] + ["7", "8"], rows),
            "Größe": rng.choice(["S", "M", "L", "unknown"], rows),
            "gift": rng.random(rows) < 0.5,
            "placed": pd.Timestamp("1969-01-01") + hours,
        }
    )
    frame["y"] = np.exp(frame.prediction / 20 + (frame.shop < "McShop 3") + frame.gift)
    for name in ("prediction", "shop", "placed"):
        frame[name] = frame[name].mask(rng.random(rows) < 0.1)
    return frame


def create_session(path):
    onnxruntime = pytest.importorskip("onnxruntime", reason="onnxruntime has no Python 3.15 build")
    return onnxruntime.InferenceSession(path)


def run_onnx(path, frame):
    """Feeds the columns as docs/shipping.md does."""
    onnx.checker.check_model(path, full_check=True)
    session, feeds = create_session(path), {}
    for graph_input in session.get_inputs():
        column = frame[graph_input.name]
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp("1970-01-01")).dt.total_seconds()
        if graph_input.type == "tensor(string)":
            feeds[graph_input.name] = column.astype("string").fillna("").to_numpy(object)
        else:
            feeds[graph_input.name] = column.to_numpy(float)
    return session.run(None, feeds)


@pytest.mark.filterwarnings("ignore:Values lie far")
@pytest.mark.parametrize(
    ("metric", "labels"),
    [
        ("rmsle", None),
        ("f1", [True, False]),
        ("balanced_accuracy", ["low", "middle", "high"]),
        ("log_loss", [3, 1, 2]),
    ],
)
def test_onnxruntime_agrees_with_predict(metric, labels):
    frame, new = make_order_table(400, 0), make_order_table(200, 1)
    if labels:
        frame["y"] = np.take(labels, np.digitize(frame.y, [15, 50][: len(labels) - 1]))
    overrides = [config | {"steps": 40} for config in LAYER_CONFIGS]
    model, _ = train_model(
        frame, *overrides, metric=metric, missing=("-1", "unknown", "1970-05-05")
    )
    assert len(model.features) == 6
    new.loc[:7, "shop"] = ["Atlantis", "MCSHOP 1", " mcshop 2  ", "7.0", "N/A", "", " ", "McShop 1"]
    new.loc[:3, "Größe"] = ["XXL", "s", None, "Unknown"]
    new.loc[:4, "tariff (€)"] = [np.nan, -1, 0.55, 1e30, np.inf]
    new.loc[:2, "placed"] = pd.to_datetime(["1900-01-01", "2040-06-01", "1970-05-05"])
    model.export("model.onnx")
    for rows in (new, new[5:6]):
        outputs = run_onnx("model.onnx", rows)
        if labels:
            np.testing.assert_allclose(outputs[1], model.predict_proba(rows), atol=1e-5)
            assert outputs[0].tolist() == model.predict(rows).tolist()
        else:
            np.testing.assert_allclose(outputs[0], model.predict(rows), rtol=1e-5)
    metadata = {entry.key: entry.value for entry in onnx.load("model.onnx").metadata_props}
    assert json.loads(metadata["classes"]) == model.classes


def test_image_model_is_exported():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (60, 8, 8), np.uint8)
    model, _ = train_model((images, rng.integers(0, 3, 60)), {"steps": 5})
    model.export("model.onnx")
    _, probabilities = create_session("model.onnx").run(None, {"x": images.reshape(60, -1)})
    np.testing.assert_allclose(probabilities, model.predict_proba(images), atol=1e-5)


@pytest.mark.parametrize("name", ["prices", "bands"])
def test_0_1_0_model_is_exported(name, capsys):
    assert "seconds since 1970" in run_cli(capsys, "export", RELEASED / name, "model.onnx").out
    outputs = run_onnx("model.onnx", pd.read_csv(RELEASED / "new.csv", parse_dates=["listed"]))
    expected = pd.read_csv(RELEASED / f"{name}.expected.csv")
    actual = pd.concat(map(pd.DataFrame, outputs), axis=1).set_axis(expected.columns, axis=1)
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-4, atol=1e-6)


def test_export_does_not_overwrite_other_file_types(capsys):
    Path("sales.csv").write_text("a,b\n")
    assert ".onnx" in run_cli(capsys, "export", RELEASED / "prices", "sales.csv", status=2).err
    assert Path("sales.csv").read_text() == "a,b\n"


def test_every_layer_and_encoder_is_exportable_and_tested():
    def find_subclasses(cls):
        return {
            subclass
            for child in cls.__subclasses__()
            for subclass in (child, *find_subclasses(child))
        }

    layer_classes = {
        cls for cls in find_subclasses(Layer) if cls.__module__.startswith("hpsearch.")
    }
    never_saved = {"Activation", "NumberEmbedding", "ScaledDense", "GramDense"}
    assert {cls.__name__ for cls in layer_classes - layers.LAYERS.keys()} == never_saved
    assert set(ENCODERS.values()) == set(columns.ENCODERS) and set(ENCODERS) == set(INPUT_FORMATS)
    model, _ = train_model(
        make_order_table(400, 0), *(config | {"steps": 2} for config in LAYER_CONFIGS)
    )
    used = [layer for member in model.ensemble.members for layer in member.predictor.network.layers]
    used += [part for layer in used for part in getattr(layer, "parts", [])]
    assert set(map(type, used)) == set(layers.LAYERS)
