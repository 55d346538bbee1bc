import numpy as np
import pandas as pd
import pytest

from hpsearch.config.settings import make_settings
from hpsearch.problems.tabular.setup import create_table_setup
from tests.support import make_customers


def make_setup(frame, **options):
    settings = make_settings(None, options | {"data": frame})
    return create_table_setup(
        settings.data, settings.training, settings.parameters, settings.try_first
    )


@pytest.mark.parametrize(("rows", "columns"), [(25, 1), (3000, 5), (100, 150), (100, 300)])
def test_initial_configs_are_complete_distinct_and_within_the_space(rows, columns):
    setup = make_setup(pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns + 1))))
    assert len({str(config) for config in setup.try_first}) == 12
    for config in setup.try_first:
        assert config.keys() == setup.space.searched.keys()
        for name, values in setup.space.searched.items():
            value = config[name]
            assert (
                value in values if isinstance(values, tuple) else values.low <= value <= values.high
            )


def test_inactive_parameters_are_not_searched():
    searched = make_setup(make_customers()[["city", "churned"]]).space.searched
    assert not {"embedding", "pieces", "category_rate", "value_vectors"} & searched.keys()
    towns = make_customers().assign(city=[f"town {i % 20}" for i in range(200)])
    assert {"embedding", "pieces", "category_rate"} <= make_setup(towns).space.searched.keys()


def test_epochs_are_full_passes_if_explicit_or_the_space_has_no_steps():
    assert "steps" in make_setup(make_customers()).space.searched
    explicit = make_setup(make_customers(), epochs=7)
    assert (explicit.space.fixed["steps"], explicit.problem.epochs) == (0, 7)
    custom = make_setup(make_customers(), parameters={"lr": [0.1, 0.2], "ramps": "auto"}, folds=1)
    assert (custom.problem.epochs, custom.try_first) == (24, ())
