import pytest
from threadpoolctl import threadpool_limits

from tests.support import make_customers, read_leaderboard, run_hpsearch


@pytest.fixture(autouse=True)
def in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    threadpool_limits(1)


@pytest.fixture(scope="session")
def customers_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "customers.csv"
    make_customers(400).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def search_arguments(customers_csv):
    """The arguments of a small pruned search that outlasts TPE's startup trials."""
    budget = ["--trials", 40, "--epochs", 12, "--folds", 1, "--samplers", "random,tpe"]
    return ["run", "--data", customers_csv, *budget, "--pruner", "halving", "--no-report"]


@pytest.fixture(scope="session")
def baseline_directory(search_arguments, tmp_path_factory):
    """The output directory of that search, uninterrupted. Tests copy it before modifying it."""
    directory = tmp_path_factory.mktemp("baseline_directory")
    run_hpsearch(*search_arguments, "--out", directory, "--workers", 2)
    assert {row["state"] for row in read_leaderboard(directory)} == {"complete", "pruned"}
    return directory
