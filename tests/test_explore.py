import numpy as np
import pytest
from probes import Counter, metrics
from pytest import approx

from speedrun.explore.holding import Holding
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


def holds_after(*rollouts):
    holding, rng = Holding(16, 20_000), np.random.default_rng(0)
    for reward, terminated in rollouts:
        holding.review(np.array(reward), np.array(terminated), rng)
    return holding.apply(np.zeros((20_000, 1)), np.ones((20_000, 1)), rng).mean()


SILENT, TELLING = ([0, 0], [False, True]), ([0, 1], [False, False])


@pytest.mark.parametrize(
    ("rollouts", "held"),
    [
        ([], False),
        ([SILENT], True),
        ([([-1, -1], [False, False])], True),
        ([([1, 1], [False, True])], False),
        ([SILENT, TELLING], False),
        ([TELLING] * 7 + [SILENT], True),
        ([TELLING] * 8 + [SILENT], False),  # as when a pole has stopped falling
    ],
)
def test_actions_are_held_only_while_rewards_say_nothing(rollouts, held):
    # The mean of 1 - 16^-u, for u between 0 and 1.
    assert holds_after(*rollouts) == approx(held * (1 - 15 / 16 / np.log(16)), abs=0.01)


class Tug(Counter):
    """Pays at its end, if 55 of its 60 actions were 1."""

    def __init__(self):
        super().__init__(length=60, shown=False)

    def step(self, action):
        self.pulls = action + (self.pulls if self.count else 0)
        self.reward = float(self.count == 59 and self.pulls >= 55)
        return super().step(action)


@pytest.mark.parametrize(("hold", "found"), [(1, False), (32, True)])
def test_held_actions_find_a_reward_that_dithering_misses(train, hold, found):
    settings = {"hold": hold, "log_every": 1000, "learning_rate": 1e-6, "eval.final_episodes": 1}
    run = train(Tug, settings, steps=10_000)
    assert any(line.get("score") for line in metrics(run.path)) == found
