"""Commands never replace the user's data, and find it in a moved or copied project."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

import hpsearch
from hpsearch._utils.files import locate_file
from tests.support import read_summary
from tests.tabular.helpers import RELEASED, SEARCH, make_price_table, run_cli


@pytest.fixture
def project():
    Path("project/data").mkdir(parents=True)
    with chdir("project"):
        make_price_table(150).to_csv("data/train.csv", index=False)
        make_price_table(50, 1).to_csv("data/test.csv", index=False)
        make_price_table(5, 2).drop(columns="y").to_csv("new.csv", index=False)
        hpsearch.tune("data/train.csv", test="data/test.csv", out="runs/first", **SEARCH)
        hpsearch.refit("runs/first", out="models/all", quiet=True)
    return Path("project")


def count_refit_rows(model_directory, output_directory):
    hpsearch.refit(model_directory, out=output_directory, quiet=True)
    return read_summary(output_directory)["data"]["rows"]


def test_predict_replaces_only_predictions(project, capsys):
    project.rename("moved")
    Path("notes.txt").write_text("keep\n")
    Path("link.csv").symlink_to("moved/data/train.csv")
    make_price_table(5).assign(prediction=1).to_csv("stacked.csv", index=False)
    paths = ["moved/data/train.csv", "moved/data/test.csv", "notes.txt", "link.csv", "stacked.csv"]
    for model in ("moved/runs/first", "moved/models/all/best_model.npz"):
        predict = ["predict", model, "moved/new.csv", "--out"]
        for path in map(Path, paths):
            expected = path.read_bytes()
            assert "Nothing was changed" in run_cli(capsys, *predict, path, status=2).err
            assert path.read_bytes() == expected
        run_cli(capsys, *predict, "out.csv", "--include", "size", "--interval", 0.8)
        run_cli(capsys, *predict, "out.csv")
        assert Path("out.csv").read_text().startswith("prediction\n")


def test_export_replaces_only_an_onnx_model(capsys):
    Path("rows.onnx").write_text("a,b\n")
    run_cli(capsys, "export", RELEASED / "prices", "rows.onnx", status=2)
    assert Path("rows.onnx").read_text() == "a,b\n"
    for _ in range(2):
        run_cli(capsys, "export", RELEASED / "prices", "model.onnx")


def test_refit_reads_the_data_of_its_own_project(project):
    shutil.copytree(project, "copy")
    make_price_table(100).to_csv("copy/data/train.csv", index=False)
    assert count_refit_rows("copy/runs/first", "a") == 150
    assert count_refit_rows("copy/models/all", "b") == 150
    assert count_refit_rows("project/runs/first", "c") == 200

    old_summary = read_summary("copy/models/all")  # as 0.2.0 wrote it
    del old_summary["refit"]["output_directory"]
    Path("copy/models/all/summary.json").write_text(json.dumps(old_summary))
    assert count_refit_rows("copy/models/all", "d") == 150

    shutil.copytree("project/runs/first", "without_data")
    assert count_refit_rows("without_data", "e") == 200
    project.rename("moved")
    assert count_refit_rows("moved/runs/first", "f") == 200


def test_refit_finds_the_data_of_a_moved_0_2_0_project(capsys):
    shutil.copytree(RELEASED.parent / "0.2.0", "moved")
    message = run_cli(capsys, "refit", "moved/prices", "--out", "all").err
    assert f"Reading {Path('moved/prices.csv').resolve()}." in message
    assert read_summary("all")["data"]["rows"] == read_summary("moved/prices")["data"]["rows"]


@pytest.mark.parametrize("root", ["original", "copy"])
@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_0_2_0_study_uses_the_file_of_its_own_project(root, is_absolute):
    for name in ("original/rows.csv", "original/runs/rows.csv", "copy/rows.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    original = Path("original").resolve()
    located = locate_file(
        str(original / "rows.csv") if is_absolute else "rows.csv",
        Path(root, "runs/first"),
        recorded_output_directory=None,
        recorded_working_directory=str(original),
    )
    assert located == Path(root, "rows.csv").resolve()
