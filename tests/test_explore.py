import numpy as np
import pytest
from pytest import approx

from speedrun.explore.policies import Explorer, ExploreSettings, boltzmann


def test_boltzmann_probabilities():
    assert boltzmann(np.array([-0.01126872, -0.00710144]), 1) == approx([0.49895818, 0.50104182])
    assert boltzmann(np.array([1, 2]), 1) == approx([0.268941, 0.731059], abs=1e-6)
    assert boltzmann(np.array([1e30, -1e30], np.float32), 1e-3) == approx([1, 0])


@pytest.mark.parametrize(
    ("how", "q", "expected"),
    [
        ({"policy": "greedy"}, [1, 3, 3], [0, 1, 0]),
        ({"policy": "epsilon-greedy", "epsilon": 0.3}, [1, 3, 2], [0.1, 0.8, 0.1]),
        ({"policy": "boltzmann", "temperature": 2}, [2, 4], [0.269, 0.731]),
        ({"policy": "max-boltzmann", "epsilon": 0.5}, [1, 2], [0.134, 0.866]),
        ({"policy": "boltzmann-gumbel"}, [1, 2], [0.269, 0.731]),  # while the counts are all 1
        ({"policy": "softmax"}, [0.2, 0, 0.8], [0.2, 0, 0.8]),
        ({"policy": "softmax"}, [-1, 0], [0.5, 0.5]),
    ],
)
def test_frequencies(how, q, expected):
    explorer = Explorer(len(q), np.random.default_rng(0))
    actions = explorer.choose(
        lambda: np.tile(np.float32(q), (40_000, 1)), 40_000, ExploreSettings(**how)
    )
    assert np.bincount(actions, minlength=len(q)) / len(actions) == approx(expected, abs=0.01)


def test_boltzmann_gumbel_noise_fades_as_it_counts():
    explorer, how = (
        Explorer(2, np.random.default_rng(0)),
        ExploreSettings(policy="boltzmann-gumbel"),
    )
    q = np.tile([1.0, 2.0], (1000, 1))
    first = explorer.choose(lambda: q, 1000, how)
    assert explorer.counts.tolist() == (1 + np.bincount(first)).tolist()
    assert explorer.choose(lambda: q, 1000, how).all()


def test_any_parameter_anneals():
    how = ExploreSettings(
        policy="boltzmann", anneal="temperature", temperature=5, final=1, fraction=0.5
    )
    assert [how.at(0, done).temperature for done in (0, 0.25, 0.5, 1)] == [5, 3, 1, 1]
