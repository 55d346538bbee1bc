import numpy as np
import pytest
from scipy import stats

from hpsearch.analysis.comparison import decide_verdict
from hpsearch.metrics import intervals, statistics


def get_verdict(differences):
    return decide_verdict({"tpe": differences, "random": np.zeros_like(differences)})[0]


@pytest.mark.parametrize("seed", range(12))
def test_the_signed_rank_test_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    d = rng.normal(0.3, 1, rng.integers(6, 13))
    tied = d.round()
    exact_permutation = stats.PermutationMethod(n_resamples=np.inf)
    pairs = [
        (statistics.run_signed_rank_test(d)[0], stats.wilcoxon(d, method="exact").pvalue),
        (
            statistics.run_signed_rank_test(tied[:8])[0],
            stats.wilcoxon(tied[:8], method=exact_permutation).pvalue,
        ),
    ]
    for actual, expected in pairs:
        assert actual == pytest.approx(expected)


def test_worked_examples():
    assert intervals.compute_wilson_interval(81 / 263, 263) == pytest.approx(
        (0.2553, 0.3662), abs=1e-4
    )
    assert statistics.run_sign_test(np.array([1, 1, 1, 1, 0, -1])) == pytest.approx(6 / 32)
    # With one degree of freedom, t is Cauchy's distribution.
    assert statistics.run_t_test(np.array([0.0, 2.0])) == pytest.approx(0.25)
    assert statistics.compute_mean_interval(np.array([0.0, 2.0])) == pytest.approx(
        (-11.706, 13.706), 1e-4
    )
    assert statistics.run_f_test(2.0, 2, 2.0, 2) == pytest.approx(0.5)
    assert statistics.run_t_test(np.zeros(9)) == 1


@pytest.mark.parametrize("repeats", [6, 10, 30])
def test_false_positive_rate_for_equal_samplers(repeats):
    scores = np.random.default_rng(0).binomial(500, 0.7, (2, 2000, repeats))
    verdicts = [get_verdict(differences) for differences in scores[0] - scores[1]]
    assert np.mean([verdict != "inconclusive" for verdict in verdicts]) < 0.06


def test_significance_requires_six_repeats():
    assert get_verdict(np.arange(1, 6)) == get_verdict(np.zeros(9)) == "inconclusive"
    assert (get_verdict(np.arange(1, 7)), get_verdict(-np.arange(1, 7))) == ("tpe", "random")


@pytest.mark.parametrize("p_value", [0.01, 0.05])
@pytest.mark.parametrize("terms", [(1, 5), (1, 30), (6, 8), (6, 300)])
def test_f_test_matches_scipy_near_significance_level(terms, p_value):
    (gain_terms, residual_terms), ratio = terms, stats.f.isf(p_value, *terms)
    actual = statistics.run_f_test(ratio * gain_terms, gain_terms, residual_terms, residual_terms)
    assert actual == pytest.approx(p_value, abs=0.003)
