"""Persistence of runs: the output directory, and Optuna's tables in SQLite or PostgreSQL."""
