"""Changes of Optuna's schema, simulated by a migration that Optuna's tools apply."""

from pathlib import Path

import optuna
import pytest
import sqlalchemy as sa
from alembic import command
from optuna.storages._rdb.models import BaseModel
from optuna.storages._rdb.storage import _VersionManager

from hpsearch import InputError
from hpsearch.storage.output_directory import read_run
from tests.search.toy import outcomes, search
from tests.support import query_database, read_files

URL = "sqlite:///out/study.db"
COMPATIBLE_CHANGE = "alter table trials add column note text"
BREAKING_CHANGE = "alter table trial_values rename column value_type to kind"


@pytest.fixture
def upgrade_optuna(monkeypatch, tmp_path):
    """A function that adds a migration to Optuna, and applies it to new databases too."""
    configure, change = _VersionManager._create_alembic_config, []

    def configure_extra_migration(manager):
        config = configure(manager)
        versions_directory = Path(config.get_main_option("script_location"), "versions")
        config.set_main_option("version_locations", f"{versions_directory};{tmp_path / 'versions'}")
        for option in ("path_separator", "version_path_separator"):
            config.set_main_option(option, ";")
        return config

    def apply_change(metadata, connection, tables, **_):
        if change and tables:
            connection.exec_driver_sql(*change)

    def upgrade(sql):
        head = optuna.storages.RDBStorage("sqlite://").get_head_version()
        (tmp_path / "versions").mkdir()
        (tmp_path / "versions/next.py").write_text(
            f"from alembic import op\nrevision, down_revision = 'v9.0.0.a', {head!r}\n"
            f"def upgrade(): op.execute({sql!r})"
        )
        change.append(sql)
        monkeypatch.setattr(_VersionManager, "_create_alembic_config", configure_extra_migration)

    sa.event.listen(BaseModel.metadata, "after_create", apply_change)
    yield upgrade
    sa.event.remove(BaseModel.metadata, "after_create", apply_change)


def upgrade_storage(url=URL):
    """Equivalent to `optuna storage upgrade`."""
    storage = optuna.storages.RDBStorage(
        url, skip_compatibility_check=True, skip_table_creation=True
    )
    storage.upgrade()
    storage.engine.dispose()


def test_search_resumes_before_and_after_a_schema_upgrade(upgrade_optuna):
    search(trials=2)
    upgrade_optuna(COMPATIBLE_CHANGE)
    search(trials=4)
    upgrade_storage()
    assert outcomes(search(trials=6)) == outcomes(search("fresh", trials=6))
    for directory in ("out", "fresh"):
        assert query_database(
            directory, "select distinct version_num, note from alembic_version, trials"
        ) == [("v9.0.0.a", None)]
    assert [study.n_trials for study in optuna.get_all_study_summaries(URL)] == [6, 6]


def test_incompatible_schema_is_rejected_without_modifying_the_study(upgrade_optuna):
    search(trials=2)
    upgrade_optuna(BREAKING_CHANGE)
    with pytest.raises(InputError, match=r'has no value_type.*pip install "optuna=='):
        search("fresh")
    assert not read_files("fresh")
    stored = outcomes(search(trials=4))  # resumes in the old schema

    upgrade_storage()
    before = read_files("out")
    with pytest.raises(InputError, match=r"schema v9\.0\.0\.a.*Upgrade hpsearch"):
        search(trials=6)
    assert outcomes(read_run(Path("out"), None)) == stored and read_files("out") == before


def test_new_required_column_is_rejected():
    search(trials=1)
    query_database("out", "drop table study_directions")
    query_database(
        "out", "create table study_directions (study_id, objective, direction, unit not null)"
    )
    with pytest.raises(InputError, match="study_directions needs unit"):
        search()


def test_error_for_an_old_schema_names_the_upgrade_command():
    Path("old").mkdir()
    url = f"sqlite:///{Path('old/study.db').resolve()}".replace("study.db", "shared.db")
    config = optuna.storages.RDBStorage("sqlite://")._version_manager._create_alembic_config()
    config.set_main_option("sqlalchemy.url", url)
    command.upgrade(config, "v2.6.0.a")
    with pytest.raises(InputError, match=f'optuna storage upgrade --storage "{url}"'):
        search(storage=url, trials=2)
    upgrade_storage(url)
    assert outcomes(search(storage=url, trials=2)) == outcomes(search("clean", trials=2))
