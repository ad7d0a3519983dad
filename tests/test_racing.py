"""Our racing simulator against Gymnasium's CarRacing-v3."""

from contextlib import closing

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from probes import metrics, open_env
from pytest import approx

import speedrun
from speedrun.core.seeding import EpisodeSeeds
from speedrun.envs.batch import Schedule
from speedrun.envs.pool import Pool
from speedrun.envs.racing import car, track
from speedrun.envs.racing.coach import Rules, coach
from speedrun.envs.rows import make_simulator

OURS = "speedrun.envs.racing:FastCarRacing-v0"
SEEDS = EpisodeSeeds("train", 0)
both = pytest.mark.parametrize("simulator", ["ours", "stock"])


def pursue(race, top_speed=60):
    """A driver who aims four tiles ahead, and brakes for bends."""
    x, y = (race[f"centre_{axis}"][: race["tiles"]] - race[axis] for axis in "xy")
    goal = (np.hypot(x, y).argmin() + 4) % race["tiles"]
    turn = (np.arctan2(-x[goal], y[goal]) - race["angle"] + np.pi) % (2 * np.pi) - np.pi
    speed = np.hypot(race["vx"], race["vy"])
    return np.float32(
        [np.clip(-turn, -1, 1), 0.5 * (speed < top_speed), 0.4 * (speed > 35 and abs(turn) > 0.25)]
    )


@pytest.fixture(scope="module")
def stock():
    return gymnasium.make("CarRacing-v3").unwrapped


def test_a_seed_gives_the_stock_track(stock):
    """So all the statistics of tracks agree too."""
    for seed in range(30):
        stock.reset(seed=seed)
        ours = track.draw_track(np.random.default_rng(seed))
        assert ours == approx(np.array(stock.track)[:, 1:], abs=1e-9)
        assert np.count_nonzero(track.kerbs(ours[:, 0])) == len(stock.road_poly) - len(ours)


def test_the_car_has_the_stock_mass(stock):
    stock.reset(seed=0)
    assert approx(sum(body.mass for body in (stock.car.hull, *stock.car.wheels))) == car.MASS


@pytest.mark.parametrize(
    ("seed", "driver"), [(0, "careful"), (1, "careful"), (2, "wild"), (3, "wild")]
)
def test_the_same_actions_give_the_same_race(stock, seed, driver):
    """Open loop, so errors add up. The wild driver skids, locks the wheels and leaves the road."""
    ours, rng = gymnasium.make(OURS).unwrapped, np.random.default_rng(seed)
    stock.reset(seed=seed)
    ours.reset(seed=seed)
    race, scores = ours.races[0], np.zeros(2)
    for frame in range(150):
        if driver == "careful":
            action = pursue(race)
        elif frame % 15 == 0:
            action = np.float32([rng.uniform(-1, 1), rng.random(), rng.choice([0, 0, 0, 0.3, 1])])
        theirs, mine = stock.step(action), ours.step(action)
        scores += theirs[1], mine[1]
        assert abs(scores[0] - scores[1]) <= 1000 / race["tiles"] + 1e-6
        assert np.hypot(*np.subtract(car.origin(race), stock.car.hull.position)) < (
            0.1 if driver == "careful" else 1
        )
        if driver == "careful":
            difference = np.abs(theirs[0].astype(int) - mine[0])
            difference[84:, :12] = 0  # the score's digits
            # Pygame's shrinking rounds differently on some processors, by up to 2 levels.
            assert difference.mean() < 2.5 and (difference > 40).mean() < 0.003
    assert scores[0] == approx(scores[1], abs=0.05 * abs(scores[0]) + 4)


def test_a_lap_ends_with_every_tile_paid():
    env = gymnasium.make(OURS, repeat=2)
    env.reset(seed=1)
    race, score = env.unwrapped.races[0], 0
    for _ in range(1500):  # this driver is too slow for the time limit
        _, reward, over, _, info = env.step(pursue(race, 45))
        score += reward
        if over:
            break
    assert info == {"lap_finished": True}
    assert score == approx(1000 - 0.1 * race["frames"])


@pytest.mark.parametrize(
    ("gas", "ending"), [(0, (False, True, {})), (0.2, (True, False, {"lap_finished": False}))]
)
def test_the_other_endings(gas, ending):
    env = gymnasium.make(OURS, repeat=1000)
    env.reset(seed=0)
    _, reward, *rest = env.step(np.float32([0, gas, 0]))
    assert tuple(rest) == ending and reward < -50


def test_it_is_a_proper_gymnasium_env_with_snapshots():
    env = gymnasium.make(OURS, render_mode="rgb_array", repeat=4).unwrapped
    check_env(env)
    assert env.render().shape == (400, 600, 3)
    state, action = env.get_state(), np.float32([0.3, 1, 0])
    first = [env.step(action)[0] for _ in range(20)]
    env.set_state(state)
    assert np.array_equal(first, [env.step(action)[0] for _ in range(20)])


def drive(action, simulator, steps=1000, racing=None, **settings):
    """Copies of each Step of one episode with a fixed action."""
    racing = {"simulator": simulator} | (racing or {})
    with closing(Pool(*open_env("CarRacing-v3", racing=racing, **settings), 1)) as envs:
        step, seen = envs.start(Schedule(SEEDS, 1, steps)), []
        while not (step.terminated | step.truncated)[0]:
            envs.send(np.float32([action]))
            step = envs.receive()
            seen.append(type(step)(*(column[0].copy() for column in step[:8])))
    return seen


@both
def test_the_early_stop_fires_on_the_hundredth_frame_with_no_tile(simulator):
    steps = drive([0, -1, -1], simulator, racing={"patience": 100}, repeat=20)
    frames = (
        1000 * 2 / len(track.draw_track(np.random.default_rng(SEEDS.of(0))))
        - sum(s.reward for s in steps)
    ) / 0.1
    assert frames == approx(101)  # the first frame pays for the two tiles under the car
    assert steps[-1].truncated and not steps[-1].terminated


def test_training_sees_and_learns_the_same_in_both_simulators():
    rules = {"cut_fails": True, "centre_reward": 0.5, "round_rewards": True}
    settings = {"repeat": 6, "burst": 2, "image": {"shade": "grey", "size": [48, 48]}}
    ours, theirs = (drive([0, 0, -1], where, 20, rules, **settings) for where in ("ours", "stock"))
    assert ours[0].observation.shape == (2, 48, 48) and min(step.bonus for step in ours) < -1
    for mine, other in zip(ours, theirs, strict=True):
        assert np.abs(mine.observation.astype(int) - other.observation).mean() < 2.5
        assert (mine.reward, mine.bonus) == approx((other.reward, other.bonus), abs=0.15)


@pytest.mark.parametrize(("missed", "failed"), [([], False), ([3], True)])
def test_a_missed_tile_is_a_failure(missed, failed):
    env = gymnasium.make(OURS).unwrapped
    env.reset(seed=0)
    race, rules = env.races[0], Rules(0, True, True, 0.0, False)
    race["visited"][:8], race["visited"][missed], race["reached"] = True, False, 8 - len(missed)
    assert coach(race, rules, 3.0, False) == (0, failed, False)
    assert coach(race, rules, 3.0, True) == (0, False, True)  # after a lap, the value goes on
    assert coach(race, rules, -100.0, True) == (0, True, False)


def test_leaving_frames_undrawn_changes_nothing_in_the_stock_game():
    source, interface = open_env("CarRacing-v3", repeat=4, racing={"simulator": "stock"})
    simulator, plain, action = (
        make_simulator(source, interface),
        gymnasium.make("CarRacing-v3"),
        np.float32([0.1, 1, 0]),
    )
    simulator.reset(5, True)
    plain.reset(seed=5)
    for _ in range(12):
        frame, reward, *_ = simulator.step(action)
        steps = [plain.step(action) for _ in range(4)]
        assert reward == sum(step[1] for step in steps)
        assert np.array_equal(frame, interface.observations(steps[-1][0]))


def test_options_that_ours_lacks_go_to_the_stock_simulator():
    assert open_env("CarRacing-v3", kwargs={"continuous": True})[1].stands_in
    for kwargs in ({"domain_randomize": True}, {"continuous": False}, {"max_episode_steps": 50}):
        assert not open_env("CarRacing-v3", kwargs=kwargs)[1].stands_in


def test_the_recipe_takes_discrete_actions(train):
    settings = {"env.kwargs.continuous": False, "num_envs": 1, "eval.max_steps": 1}
    assert speedrun.load(train("carracing", settings, steps=3)).act(np.zeros((96, 96, 3))) in range(
        5
    )


def test_a_folded_first_tile_is_touched(stock):
    seed, ours = EpisodeSeeds("test", 77).of(531), gymnasium.make(OURS).unwrapped
    stock.reset(seed=seed)
    ours.reset(seed=seed)
    for _ in range(20):
        stock.step(np.float32([0, 1, 0]))
        ours.step(np.float32([0, 1, 0]))
    assert ours.races[0]["visited"][0] and ours.races[0]["reached"] == stock.tile_visited_count


def test_a_run_says_where_its_numbers_are_from_and_can_be_filmed(capsys, tmp_path):
    settings = {
        "num_envs": 4,
        "eval.max_steps": 6,
        "eval.episodes": 2,
        "eval.final_episodes": 2,
        "threads": 1,
    }
    run = speedrun.train("carracing", steps=300, settings=settings)
    output = capsys.readouterr().out
    assert "from our racing simulator" in output and "Score in the stock CarRacing-v3" in output
    assert metrics(run.path)[-1]["simulator"] == "our racing simulator"
    assert run.score.figures.keys() == {"laps_finished", "steering_change_per_second"}
    score = speedrun.evaluate(run, episodes=1).mean
    assert speedrun.evaluate(run, episodes=1, stock=False).mean == approx(score, abs=4)
    assert speedrun.watch(run, video="lap.mp4") == approx(score)
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "lap.mp4")[0] == 25
