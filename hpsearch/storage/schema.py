"""The columns of Optuna's tables that hpsearch uses, and the table `hpsearch_records`.

Optuna creates its tables in the schema of the installed release. Any schema is compatible in which
these columns exist and no other column requires a value, so most Optuna upgrades need no change
here.
"""

import re
from typing import Any

import optuna
import sqlalchemy as sa

from hpsearch.exceptions import InputError
from hpsearch.storage.database import format_optuna_url

MIN_SCHEMA_VERSION = (3, 2)  # Optuna names each schema after the release that introduced it
SUPPORTED_OPTUNA = "5.1"

RECORDS = sa.Table(
    "hpsearch_records",
    sa.MetaData(),
    sa.Column("run", sa.String(512), primary_key=True),
    sa.Column("key", sa.String(512), primary_key=True),
    sa.Column("value_json", sa.Text, nullable=False),
)

_OPTUNA_METADATA = sa.MetaData()
_ENUM = sa.Enum(name="optunas")  # unlike text, it is sent to PostgreSQL with no cast


def _define_table(name: str, *keys: sa.Column[int], **columns: Any) -> sa.Table:
    return sa.Table(
        name, _OPTUNA_METADATA, *keys, *(sa.Column(*entry) for entry in columns.items())
    )


def _define_key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, primary_key=True)


def _define_study_table(name: str, *keys: sa.Column[int], **columns: Any) -> sa.Table:
    return _define_table(name, *keys, study_id=sa.ForeignKey("studies.study_id"), **columns)


def _define_trial_table(name: str, **columns: Any) -> sa.Table:
    return _define_table(name, trial_id=sa.ForeignKey("trials.trial_id"), **columns)


STUDIES = _define_table("studies", _define_key("study_id"), study_name=sa.String)
DIRECTIONS = _define_study_table("study_directions", objective=sa.Integer, direction=_ENUM)
STUDY_ATTRS = _define_study_table("study_system_attributes", key=sa.String, value_json=sa.Text)
TRIALS = _define_study_table(
    "trials",
    _define_key("trial_id"),
    number=sa.Integer,
    state=_ENUM,
    datetime_start=sa.DateTime,
    datetime_complete=sa.DateTime,
)
TRIAL_ATTRS = _define_trial_table("trial_system_attributes", key=sa.String, value_json=sa.Text)
USER_ATTRS = _define_trial_table("trial_user_attributes", key=sa.String, value_json=sa.Text)
PARAMS = _define_trial_table(
    "trial_params", param_name=sa.String, param_value=sa.Double, distribution_json=sa.Text
)
VALUES = _define_trial_table(
    "trial_values", objective=sa.Integer, value=sa.Double, value_type=_ENUM
)
STEPS = _define_trial_table(
    "trial_intermediate_values",
    step=sa.Integer,
    intermediate_value=sa.Double,
    intermediate_value_type=_ENUM,
)


def has_table(connection: sa.Connection, table: sa.Table) -> bool:
    return sa.inspect(connection).has_table(table.name)


def create_in_memory_database() -> sa.Engine:
    """Create an empty database. Raise `InputError` if Optuna's schema is incompatible."""
    engine = optuna.storages.RDBStorage("sqlite://", skip_compatibility_check=True).engine
    with engine.begin() as connection:
        RECORDS.create(connection)
        mismatch = _find_schema_mismatch(connection)
    if mismatch:
        engine.dispose()
        raise InputError(
            f"Optuna {optuna.__version__} uses a schema that this hpsearch does not support "
            f"({mismatch}). Upgrade hpsearch, or run: "
            f'pip install "optuna=={SUPPORTED_OPTUNA}.*"'
        )
    return engine


def ensure_tables(connection: sa.Connection, url: sa.URL, connect_args: dict[str, Any]) -> None:
    """Create missing tables. `RECORDS` is created last, so it implies that all exist."""
    if has_table(connection, STUDIES):
        _check_compatibility(connection, format_optuna_url(url))
    else:
        create_in_memory_database().dispose()
    if not has_table(connection, RECORDS):
        _create_optuna_tables(format_optuna_url(url, with_password=True), connect_args)
        RECORDS.create(connection)


def _create_optuna_tables(url: str, connect_args: dict[str, Any]) -> None:
    engine_options = {"connect_args": connect_args, "poolclass": sa.StaticPool}
    try:
        storage = optuna.storages.RDBStorage(url, engine_options, skip_compatibility_check=True)
    except optuna.exceptions.StorageInternalError as error:
        raise error.__cause__ or error from None  # the driver's error is more specific
    storage.engine.dispose()


def _check_compatibility(connection: sa.Connection, url: str) -> None:
    if not (mismatch := _find_schema_mismatch(connection)):
        return
    schema = str(connection.exec_driver_sql("select version_num from alembic_version").scalar())
    release = tuple(map(int, re.findall(r"\d+", schema)[:2]))
    remedy = "Upgrade hpsearch, or restore a copy from before the change."
    if release < MIN_SCHEMA_VERSION:
        remedy = f'Back it up, then run: optuna storage upgrade --storage "{url}"'
    raise InputError(
        f"{url} has Optuna's schema {schema}, which this hpsearch cannot write ({mismatch}). "
        f"It was not modified. {remedy}"
    )


def _find_schema_mismatch(connection: sa.Connection) -> str | None:
    """Describe the first incompatibility of the stored tables, if there is one."""
    stored = sa.inspect(connection).get_multi_columns(filter_names=list(_OPTUNA_METADATA.tables))
    for name, table in _OPTUNA_METADATA.tables.items():
        columns = stored.get((None, name), [])
        if missing := set(table.c.keys()) - {column["name"] for column in columns}:
            return f"{name} has no {min(missing)}"
        for column in columns:
            # PostgreSQL generates ids through a default or an identity, SQLite for a primary key.
            is_generated = any(column.get(key) for key in ("default", "identity", "primary_key"))
            if column["name"] not in table.c and not column["nullable"] and not is_generated:
                return f"{name} needs {column['name']}"
    return None
