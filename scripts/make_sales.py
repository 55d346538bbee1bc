"""Write two synthetic example tables: sales.csv, and new_customers.csv with no target."""

from pathlib import Path

import numpy as np
import pandas as pd


def make_customers(rows: int, first_id: int, rng: np.random.Generator) -> pd.DataFrame:
    plan = rng.choice(["basic", "plus", "premium"], rows, p=[0.5, 0.3, 0.2])
    months = rng.integers(1, 73, rows)
    calls = rng.poisson(1.5, rows)
    fee = pd.Series(plan).map({"basic": 20, "plus": 45, "premium": 80}) * rng.lognormal(
        0, 0.2, rows
    )
    age = rng.integers(18, 80, rows)
    # New customers leave, and so do those who pay much and have to call often.
    log_odds = -3 + 4 * np.exp(-months / 10) + 0.06 * fee * (calls >= 3) + 1.2 * (age < 28)
    return pd.DataFrame(
        {
            "customer_id": [f"{number:06}" for number in range(first_id, first_id + rows)],
            "plan": plan,
            "region": rng.choice(["north", "south", "east", "west"], rows),
            "age": pd.Series(age, dtype="Int64").mask(rng.random(rows) < 0.05),
            "months_as_customer": months,
            "support_calls": calls,
            "monthly_fee": fee.round(2),
            "churned": np.where(rng.logistic(size=rows) < log_odds, "yes", "no"),
        }
    )


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    tables = {
        "sales.csv": make_customers(2000, 1, rng),
        "new_customers.csv": make_customers(50, 2001, rng).drop(columns="churned"),
    }
    for name, table in tables.items():
        text, path = table.to_csv(index=False, lineterminator="\n"), Path(name)
        if path.exists() and path.read_text(errors="replace") != text:
            raise SystemExit(f"A different {name} already exists; run this in an empty directory.")
        path.write_text(text)
        print(f"Wrote {name}: {len(table):,} synthetic customers.")
