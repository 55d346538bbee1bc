"""Each trial's number, files, environment and processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hpsearch import InputError
from hpsearch.problems.user_code.worker_group import resolve_devices
from tests.support import read_files, read_leaderboard, run_hpsearch
from tests.user_code.support import is_running, tune_command, tune_objective, write_file


def test_no_two_evaluations_share_a_number():
    def objective(trial):
        assert os.environ["HPSEARCH_TRIAL"] == str(trial.number)
        x = trial.suggest_float("x", 0, 1)
        with open(f"model_{trial.number}", "x") as file:
            file.write(str(x))
        return x

    rows = tune_objective(objective, trials=3, samplers="tpe", report=True).leaderboard
    assert sorted(rows.trial) == [0, 1, 2] and "trial_number" not in rows
    assert len(list(Path().glob("model_*"))) == 3 + 5
    tuned = tune_objective(objective, trials=4, samplers="random,tpe", repeats=2, refine=True)
    rows, best = tuned.leaderboard, tuned.summary["best"]
    assert [float(Path(f"model_{n}").read_text()) for n in rows.trial_number] == list(rows.value)
    assert len(rows) == 20 and best["trial_number"] == rows.trial_number[0]


@pytest.mark.parametrize(
    "kill_command", ["kill -TERM $$", "kill -HUP $$", "sh -c 'kill -9 $$'; exit $?"]
)
def test_a_preempted_trial_runs_again_and_keeps_its_earlier_files(kill_command):
    script = f"""
        if [ ! -e preempted ]; then
            touch preempted "$HPSEARCH_TRIAL_DIR/checkpoint"; {kill_command}
        fi
        echo loss=1
    """
    write_file("train.sh", script)
    assert list(tune_command("sh train.sh", trials=1).leaderboard.state) == ["complete"]
    assert Path("out/trials/gp-1/0-attempt-1/checkpoint").exists()


def test_each_crash_reports_its_cause():
    source = """
        import os, signal, time

        def objective(trial):
            match trial.suggest_categorical("outcome", ["fine", "exit", "abort", "term", "closed"]):
                case "exit":
                    os._exit(3)
                case "abort":
                    os.abort()
                case "term":
                    os.kill(os.getpid(), signal.SIGTERM)
                case "closed":
                    os.closerange(3, 256)
                    time.sleep(600)
            return 0
    """
    write_file("train.py", source)
    tune_objective(
        trials=5, try_first=[{"outcome": f} for f in ("fine", "exit", "abort", "closed")]
    )
    assert {row["outcome"]: row["error"] for row in read_leaderboard("out")} == {
        "fine": "",
        "exit": "it crashed (exit 3)",
        "abort": "it crashed (signal 6, Aborted)",
        "term": "it crashed (signal 15, Terminated)",
        "closed": "it crashed (its connection to hpsearch was closed)",
    }


def test_a_trial_that_failed_on_a_full_disk_runs_again():
    def objective(trial):
        if trial.number == 1 and not os.path.exists("space was freed"):
            Path("/dev/full").write_text("checkpoint")
        return trial.suggest_float("x", 0, 1)

    assert "No space left" in tune_objective(objective, trials=2).leaderboard.error[1]
    Path("space was freed").touch()
    assert list(tune_objective(objective, trials=2).leaderboard.state) == ["complete"] * 2


def test_a_worker_flushes_its_files_and_runs_atexit_also_after_a_timeout():
    source = """
        import atexit, time
        log = open("results", "a")
        atexit.register(lambda: open("exits", "a").write("x"))

        def objective(trial):
            log.write(str(trial.number))
            time.sleep(600 * (trial.number == 1))
            return trial.suggest_float("x", 0, 1)
    """
    write_file("train.py", source)
    run_hpsearch(
        "run",
        "--objective",
        "train.py:objective",
        "--trials",
        4,
        "--trial-timeout",
        1,
        "--no-report",
    )
    assert (Path("results").read_text(), Path("exits").read_text()) == ("0123", "xx")


def test_no_state_or_child_process_reaches_the_next_trial():
    source = """
        import multiprocessing, os, subprocess
        from concurrent.futures import ProcessPoolExecutor
        import joblib
        START = os.getcwd()
        executor = ProcessPoolExecutor(1)

        def read_seed(_=None):
            print("child of", os.environ["HPSEARCH_TRIAL"], flush=True)
            return os.environ["HPSEARCH_SEED"]

        def objective(trial):
            assert os.getcwd() == START and "LEAKED" not in os.environ
            os.environ["LEAKED"] = "1"
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                seeds = pool.map(read_seed, [0])
            seeds += joblib.Parallel(2)(joblib.delayed(read_seed)() for _ in range(2))
            if trial.number >= 2:
                seeds.append(executor.submit(read_seed).result())
            assert set(seeds) == {os.environ["HPSEARCH_SEED"]}
            os.chdir(os.environ["HPSEARCH_TRIAL_DIR"])
            open(f"{START}/pids", "a").write(f"{os.getpid()} ")
            return trial.suggest_float("x", 0, 1)
    """
    write_file("train.py", source)
    assert list(tune_objective(trials=4).leaderboard.error) == [None] * 4
    for number in range(4):
        log = Path(f"out/trials/gp-1/{number}/log.txt").read_text()
        assert log.count(f"child of {number}") == 3 + (number >= 2)
    pids = Path("pids").read_text().split()
    assert pids[0] == pids[1] == pids[2] != pids[3]  # only the executor needs a new worker


@pytest.mark.parametrize("objective", ["train.objective", "'train.py:objective'"])
def test_the_fork_server_imports_the_users_modules_once_for_all_children(objective):
    source = """
        import multiprocessing
        open("imports", "a").write("x")

        def identity(x):
            return x

        def objective(trial):
            for _ in range(4):
                with multiprocessing.get_context("forkserver").Pool(1) as pool:
                    pool.apply(identity, [0])
            return 0
    """
    write_file("train.py", source)
    call = f"hpsearch.tune(objective={objective}, report=False, quiet=True)"
    subprocess.run([sys.executable, "-c", f"import hpsearch, train; {call}"], check=True)
    assert Path("imports").read_text() == "xxx"  # the caller, the worker and its fork server


def test_background_processes_end_with_their_trial():
    spawn = "sleep 600 & echo $! >> pids; setsid env -i sh -c 'sleep 600 & echo $! >> pids'"
    write_file("train.sh", f"{spawn}; echo loss=1")
    tune_command("sh train.sh", trials=2)
    tune_objective(lambda trial: subprocess.call(spawn, shell=True), out="function")
    pids = Path("pids").read_text().split()
    assert len(pids) == 6 and not any(map(is_running, pids))


def test_device_indices_count_within_the_inherited_list(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-a1")
    monkeypatch.setenv("OMP_NUM_THREADS", "2,1")
    assert resolve_devices(["1", "0", "GPU-b2"]) == ["GPU-a1", "5", "GPU-b2"]
    write_file("train.sh", "echo loss=$CUDA_VISIBLE_DEVICES$LOKY_MAX_CPU_COUNT $OMP_NUM_THREADS")
    assert tune_command("sh train.sh", gpus="0", workers=2, trials=1).leaderboard.value[0] == 52
    assert "52 2,1" in Path("out/trials/gp-1/0/log.txt").read_text()
    with pytest.raises(InputError, match="index 2, but CUDA_VISIBLE_DEVICES=5,GPU-a1"):
        tune_command("sh train.sh", gpus="0,2", out="other")
    assert not Path("other").exists()


def test_secrets_reach_the_script_and_no_output_and_can_be_rotated():
    script = 'echo "$API_KEY $@"; echo "$API_KEY $@" >> received; echo loss=$HPSEARCH_TRIAL'
    write_file("train.sh", f'{script}; [ $HPSEARCH_TRIAL != 1 ] || {{ echo "$@"; exit 1; }}')
    for trials, secret in ((2, "fake-first-secret"), (3, "fake-second-secret")):
        study = f"""
            command = "API_KEY={secret}1 sh train.sh --hub-token {secret}2 pg://me:{secret}3@db"
            metric = "loss"
            [parameters]
            x = {{ low = 0.0, high = 1.0 }}
            password = "{secret}4"
        """
        write_file("study.toml", study)
        process = run_hpsearch("run", "study.toml", "--trials", trials, "--out", "out")
        written = b"".join(read_files("out").values()) + (process.stdout + process.stderr).encode()
        assert b"-secret" not in written and len(read_leaderboard("out")) == trials
        assert all(f"{secret}{index}" in Path("received").read_text() for index in range(1, 5))


def test_definitions_in_main_can_be_pickled_and_reach_child_processes():
    source = """
        import dataclasses, multiprocessing, pickle, typing
        import hpsearch
        LAZY import colorsys
        if typing.TYPE_CHECKING:
            import optuna

        @dataclasses.dataclass
        class Model:
            x: float
            trial: optuna.Trial | None = None

        def double(model: Model) -> Model:
            return Model(2 * model.x)

        def objective(trial: optuna.Trial) -> float:
            with multiprocessing.Pool(1) as pool:
                model = pool.apply(double, [Model(trial.suggest_float("x", 1, 1))])
            assert isinstance(model, Model) and colorsys.ONE_THIRD
            with open("model.pickle", "wb") as file:
                pickle.dump(model, file)
            return model.x

        tuned = hpsearch.tune(objective=objective, report=False, quiet=True)
        assert tuned.summary["best"]["value"] == 2
        assert pickle.load(open("model.pickle", "rb")) == Model(2)
    """
    write_file("main.py", source.replace("LAZY ", "lazy " if sys.version_info >= (3, 15) else ""))
    process = subprocess.run([sys.executable, "main.py"], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
