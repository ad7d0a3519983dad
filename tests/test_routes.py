"""The search, and following what it finds."""

import json
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from probes import metrics, open_env

from speedrun.core.seeding import EpisodeSeeds
from speedrun.envs.batch import Schedule
from speedrun.envs.pool import Pool
from speedrun.explore.archive import Archive, Find
from speedrun.explore.cells import RamCells, scene_column
from speedrun.explore.course import Course, FollowSettings
from speedrun.explore.leads import Leads
from speedrun.explore.route import Route
from speedrun.explore.search import Search, SearchSettings
from speedrun.run.rooms import RoomLog

GAME = "ALE/MontezumaRevenge-v5"
ACTIONS = [0, 1, 2, 3, 4, 5, 11, 12]
EXACT = {"kwargs": {"repeat_action_probability": 0.0}, "atari": {"noop_max": 0, "actions": ACTIONS}}


def test_the_archive_keeps_the_shortest_path_to_each_score_that_is_worth_its_steps():
    archive = Archive(10)
    for score, path in (
        (0, b"aaa"),
        (0, b"aaaa"),
        (0, b"bb"),
        (9, b"ccccc"),
        (5, b"dddddd"),
        (5, b"eee"),
    ):
        archive.add(Find(7, 7, score, path, b"after " + path))
    assert archive.paths == [b"bb", b"ccccc", b"eee"]
    assert archive.take(1) == Find(7, 7, 9, b"ccccc", b"after ccccc")
    assert (archive.best(), archive.best(horizon=1)) == ((9, b"ccccc"), (5, b"eee"))


def test_a_lead_is_offered_only_where_the_player_has_not_been_with_its_items():
    archive, leads = Archive(10), Leads(10)
    for cell, place in ((1, 1), (2, 2), (101, 1)):
        archive.add(Find(cell, place, 0, b"", b"x"))
    leads.add(1, 2, b"jump")
    assert (leads.onward(archive, 0), leads.onward(archive, 2)) == ([], [b"jump"])


def test_a_full_archive_makes_room_but_keeps_its_best():
    archive, rng = Archive(50), np.random.default_rng(0)
    archive.add(Find(0, 0, 9, b"best", b"0"))
    for cell in range(1, 500):
        archive.visit(0, 9)
        archive.add(Find(cell, cell, 0, b"x", b"%d" % cell))
        find = archive.pick(rng)
        assert len(archive) <= 50 and find.snapshot == b"%d" % find.cell
    assert archive.best() == (9, b"best")


def line_route(points, scores=None):
    count = len(points)
    score = np.array(scores or [0] * count, float)
    return Route(
        bytes(count - 1),
        [b""],
        np.zeros(count, int),
        np.float32(points)[:, None],
        score,
        0,
        1,
        1,
        24,
    )


@pytest.mark.parametrize(
    ("index", "zone", "point", "score", "expected"),
    [
        (0, 0, 20, 0, 2),
        (0, 0, 25, 0, 0),  # near nothing
        (5, 0, 20, 0, 5),  # never back
        (0, 1, 20, 0, 0),  # another room
        (0, 0, 90, 0, 0),  # without the points that the route has there
        (0, 0, 90, 1, 9),
        (0, 0, 300, 1, 0),  # too far ahead
    ],
)
def test_progress_along_a_route(index, zone, point, score, expected):
    route = line_route(range(0, 400, 10), [0] * 8 + [1] * 32)
    marks = np.array([zone]), np.float32([[point]]), np.array([score])
    assert route.follow(np.array([index]), *marks) == expected


def test_a_loop_is_cut_out_unless_it_scores():
    assert line_route([0, 10, 20, 10, 30]).shortcuts().tolist() == [0, 3, 2, 3, 4]
    assert line_route([0, 10, 20, 10, 30], [0, 0, 1, 1, 1]).shortcuts().tolist() == [0, 1, 2, 3, 4]


def test_the_number_that_names_the_scene_is_found():
    """The third and fourth scenes look the same. Beside it are a clock and a scene's kind."""
    time = np.arange(300)
    scene = time // 50
    kind = np.array([0, 1, 2, 2, 0, 1])[scene]
    numbers = np.column_stack([0 * time, time // 17, kind, scene, time % 256])
    points = np.column_stack([100 * kind, time % 2])
    assert scene_column(numbers, points) == 3
    assert scene_column(numbers[:50], points[:50]) == 0


@pytest.fixture(scope="module")
def found():
    """The longest path of a short search, and the route that it makes."""
    source, interface = open_env(GAME, **EXACT)
    with closing(Pool(source, interface, 2)) as envs, closing(Pool(source, interface, 1)) as one:
        search = Search(SearchSettings(), envs, RamCells(), len(ACTIONS), 0)
        for _ in range(1500):
            search.tick()
        path = max(search.archive.paths, key=len)
        return search.archive, Route.trace(path, search.root, one, RamCells())


def test_a_path_replays_in_the_stock_game_without_a_death(found):
    archive, route = found
    env = gymnasium.make(GAME, repeat_action_probability=0.0)
    env.reset(seed=0)
    for action, point in zip(route.actions, route.point[1:], strict=True):
        *_, info = env.step(ACTIONS[action])
        assert env.unwrapped.ale.getRAM()[[42, 43]].tolist() == point.tolist()
    assert info["lives"] == 6 and len(archive) > 20 and len(route.actions) > 20


@pytest.mark.parametrize("follows", [True, False])
def test_a_course_pays_for_progress_and_charges_for_standing_still(found, follows):
    _, route = found
    settings = FollowSettings(games=1, patience=len(route.actions) if follows else 5)
    course = Course(settings, Pool(*open_env(GAME, **EXACT), 1), RamCells(), 4, 0)
    course.adopt(route)
    step, paid = course.start(Schedule(EpisodeSeeds("train", 0))), 0
    assert step.first and not step.acted
    start = course.index.item()
    for action in route.actions[1:] if follows else bytes(30):
        course.send(np.array([[action]]))
        step = course.receive()
        paid += step.bonus.item()
        if step.terminated:
            break
    course.close()
    if follows:
        assert course.index == len(route.actions) and not step.terminated
        assert 0.5 < paid / (settings.progress * (len(route.actions) - start)) <= 1.001
    else:
        assert step.terminated and step.bonus < 0 and course.syllabus.failures.max() > 1


def test_rooms_record_visits_and_deaths():
    source, interface = open_env(GAME)
    log, events, rng = RoomLog(interface, range(1)), [], np.random.default_rng(0)
    with closing(Pool(source, interface, 1)) as envs:
        step = envs.start(Schedule(EpisodeSeeds("train", 0)))
        while not step.terminated:
            envs.send(rng.integers(18, size=(1, 1)))
            step = envs.receive()
            events += log.add(step, [0.0] * int(step.terminated[0]))
    assert events == [{"event": "game", "worker": 0, "score": 0, "rooms": [1]}]
    assert log.totals[1, 1] == 6 and log.totals[1, 0] == log.totals[:, 0].sum() > 100


def test_frame_cells_need_nothing_of_the_game(train):
    settings = {
        "num_envs": 4,
        "rollout": 16,
        "search.first": 0.7,
        "eval.max_steps": 5,
        "log_every": 500,
    }
    run = train("ALE/MsPacman-v5", settings, algo="route", steps=3200)
    lines = metrics(run.path)
    assert lines[3]["cells"] > 5 and lines[-2]["route_score"] > 0
    assert not any("score" in line for line in lines)
    assert json.loads((run.path / "summary.json").read_text())["updates"] > 0
