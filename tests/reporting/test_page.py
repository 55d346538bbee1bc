import csv
import html
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from wsgiref.util import setup_testing_defaults

import optuna
import optuna_dashboard
import pytest
from playwright.sync_api import sync_playwright

import hpsearch
from hpsearch._utils import output_files
from hpsearch._utils.files import escape_formula
from tests.support import make_customers, read_leaderboard, read_summary, run_hpsearch

pytestmark = pytest.mark.slow

LABELS = {"yes": "=1+1", "no": "<b>$x$ 유지"}
TARGET = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    working_directory = tmp_path_factory.mktemp("report")
    frame = make_customers(300).replace(LABELS).rename(columns={"churned": TARGET})
    frame.to_csv(working_directory / "my data.csv", index=False)
    options = [
        "--trials",
        5,
        "--epochs",
        6,
        "--folds",
        1,
        "--samplers",
        "random,tpe",
        "--repeats",
        2,
    ]
    run_hpsearch("run", "--data", "my data.csv", *options, "--out", "out", cwd=working_directory)
    return working_directory / "out"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def open_page(browser, output_directory, width):
    page = browser.new_page(viewport={"width": width, "height": 700})
    page.goto((Path(output_directory).resolve() / "report.html").as_uri())
    return page


def get_right_edges(page):
    cells = page.locator("#leaderboard th")
    return cells.evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")


def test_the_page_renders_in_a_narrow_viewport(output_directory, browser):
    page, page_events, requests = browser.new_page(viewport={"width": 380, "height": 700}), [], []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda payload: page_events.append(payload))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((output_directory / "report.html").as_uri())

    answers, scores = page.inner_text(".answers"), read_summary(output_directory)["model"]["test"]
    assert TARGET in page.inner_text("h1") and LABELS["no"] in page.inner_text("body")
    assert answers.startswith("Samplers") and "none has proposed a trial" in answers
    assert f"accuracy {scores['accuracy']['value']:.3f} (95% interval" in answers
    assert f"log loss {read_summary(output_directory)['best']['test']:.3f} (95% interval" in answers
    assert "optuna-dashboard" in answers and "in place of NEW_ROWS.csv" in answers
    shown = page.locator("#scores td:nth-child(2)").all_text_contents()
    assert shown == [f"{score['value']:.3f}" for score in scores.values()] and len(shown) == 8
    loaded = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert loaded == [True] * len(list((output_directory / "figures").iterdir()))
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert page.locator("#leaderboard th").nth(1).text_content() == "val_log_loss"
    assert get_right_edges(page)[1] <= 380
    assert not page_events and [url for url in requests if not url.startswith("data:")] == [
        page.url
    ]


def test_the_page_shows_curves_and_the_column_importance(output_directory, browser):
    page, importance = (
        open_page(browser, output_directory, 1000),
        read_summary(output_directory)["model"]["importance"],
    )
    names = page.locator(".bars td:first-child").all_text_contents()
    assert names == list(importance) and names[-1] == "balance"  # it does not affect the target
    for caption in ("Precision against recall", "Calibration"):
        assert page.get_by_alt_text(caption).count() == 1


def test_every_column_of_the_leaderboard_fits_a_wide_screen_and_paper(output_directory, browser):
    page = open_page(browser, output_directory, 1920)
    assert len(get_right_edges(page)) > 15 and max(get_right_edges(page)) <= 1920
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 700})
    assert max(get_right_edges(page)) <= 700


def test_the_leaderboard_sorts_by_exact_values_with_pruned_trials_last(browser):
    def objective(trial):
        x = trial.suggest_float("x", 1, 1.0001)  # all the same once rounded
        if trial.number % 3 == 2:
            raise optuna.TrialPruned
        return x

    hpsearch.tune(objective=objective, trials=12, out="out", quiet=True)
    page = open_page(browser, "out", 1000)
    column = page.locator("#leaderboard th").all_text_contents().index("trial") + 1
    for direction in (1, -1):
        page.locator("#leaderboard button", has_text="x").click()
        rows = sorted(
            read_leaderboard("out"), key=lambda row: (row["state"], direction * float(row["x"]))
        )
        shown = page.locator(f"#leaderboard td:nth-child({column})").all_text_contents()
        assert shown == [row["trial"] for row in rows]


def test_labels_stay_text_in_figures_and_csv(output_directory):
    assert "&lt;b&gt;$x$ 유지" in (output_directory / "figures" / "test_errors.svg").read_text()
    output = run_hpsearch(
        "predict", output_directory, output_directory.parent / "my data.csv"
    ).stdout
    assert {row[0] for row in csv.reader(io.StringIO(output))} == {
        "prediction",
        "'=1+1",
        LABELS["no"],
    }
    assert [escape_formula(cell) for cell in (-1.5, "-2", "-A1", "@x")] == [
        -1.5,
        "-2",
        "'-A1",
        "'@x",
    ]


def test_the_report_is_rebuilt_from_storage_alone(output_directory):
    Path("copy").mkdir()
    shutil.copy(output_directory / "study.db", "copy")
    run_hpsearch("report", "copy")
    assert read_leaderboard("copy", include_seconds=True) == read_leaderboard(
        output_directory, include_seconds=True
    )
    assert read_summary("copy") == read_summary(output_directory)
    written = {path.relative_to("copy").as_posix() for path in Path("copy").rglob("*.*")}
    figure_files = {f"figures/{path.name}" for path in (output_directory / "figures").iterdir()}
    assert written == {
        output_files.DATABASE,
        output_files.LEADERBOARD,
        output_files.SUMMARY,
        output_files.HTML_REPORT,
        *figure_files,
    }
    assert figure_files < set(output_files.RESULTS)


def test_the_printed_command_reproduces_the_run_from_any_directory(output_directory):
    text = re.findall("<pre>(.*?)</pre>", (output_directory / "report.html").read_text())[-1]
    command = shlex.split(html.unescape(text))
    subprocess.run([sys.executable, *command[1:], "--no-report"], check=True, capture_output=True)
    assert read_leaderboard(command[-1]) == read_leaderboard(output_directory)


def test_the_report_is_added_later_even_for_one_trial():
    arguments = ["run", "--trials", 1, "--epochs", 1, "--out", "out"]
    run_hpsearch(*arguments, "--no-report")
    names = {"study.db", "leaderboard.csv", "summary.json", "best_model.npz", "top20.png"}
    names.add("test_predictions.csv")
    assert {path.name for path in Path("out").rglob("*.*")} == names
    assert "--host 127.0.0.1" in run_hpsearch(*arguments).stdout
    assert len(read_summary("out")["best"]["new_seeds"]) == 5 and Path("out/report.html").exists()


def test_the_real_dashboard_reads_the_study(output_directory):
    app = optuna_dashboard.wsgi(f"sqlite:///{output_directory}/study.db")

    def get_response(path):
        request, statuses = {"PATH_INFO": path}, []
        setup_testing_defaults(request)
        body = b"".join(app(request, lambda status, *_: statuses.append(status)))
        assert statuses == ["200 OK"], body
        return body.decode()

    studies = json.loads(get_response("/api/studies"))["study_summaries"]
    assert studies[1]["study_name"].endswith(": tpe, repeat 1") and len(studies) == 4
    study = json.loads(get_response("/api/studies/1"))
    assert len(study["trials"]) == 5 and study["has_intermediate_values"]
    sortable = {attr["key"] for attr in study["union_user_attrs"] if attr["sortable"]}
    assert sortable == {"val_loss", "train_log_loss"}
    importances = json.loads(get_response("/api/studies/1/param_importances"))["param_importances"][
        0
    ]
    assert "lr" in {entry["name"] for entry in importances}
    assert json.loads(get_response("/api/studies/1/plot/slice"))["data"]
    assert len(get_response("/csv/1").splitlines()) == 6
