"""Groups of finished runs, side by side."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speedrun.core.errors import UserError
from speedrun.ops.statistics import estimate_advantage, estimate_mean, p_value
from speedrun.run.reading import RunReader, find_runs, number
from speedrun.run.tables import flatten, value_at

ENOUGH_SEEDS = 5
_OF_THE_MACHINE = ("seed", "threads", "device", "precision", "processes", "env.workers")


@dataclass(frozen=True)
class Group:
    """`iqm` is the interquartile mean of the runs' closing `scores`, with its 95% interval.
    `steps` and `seconds` are medians to the target, or None unless over half `reached` it."""

    name: str
    env: str
    scores: list[float]
    iqm: float
    low: float | None
    high: float | None
    reached: int
    steps: float | None
    seconds: float | None


@dataclass(frozen=True)
class Pair:
    """The `probability` that a run of `first` scores more than one of `second`."""

    first: str
    second: str
    probability: float
    low: float
    high: float
    verdict: str


@dataclass(frozen=True)
class Comparison:
    groups: list[Group]
    pairs: list[Pair]
    target: float
    notes: list[str]


def read_groups(folders: Sequence[Path]) -> tuple[dict[str, list[RunReader]], list[str]]:
    """The finished runs of each folder, and notes about what is amiss."""
    groups, notes = {}, []
    for folder in folders:
        found = [RunReader(path, path.name).update() for path in find_runs(folder)]
        runs = [run for run in found if run.closing_score is not None]
        if not runs:
            raise UserError(f"There is no finished run in {folder}.")
        if len(envs := {_env(run) for run in runs}) > 1:
            raise UserError(
                f"{folder} mixes {' and '.join(sorted(envs))}: give a folder for each group."
            )
        if left := [run.name for run in found if run not in runs]:
            notes.append(f"{folder} leaves out what is unfinished or broken: {', '.join(left)}.")
        if len({str(run.config.get("seed")) for run in runs}) < len(runs):
            notes.append(f"Runs in {folder} share a seed, so its interval may be too narrow.")
        first, *others = (flatten(run.config) for run in runs)
        unlike = {key for other in others for key in first if other.get(key) != first[key]}
        if unlike := unlike - {*_OF_THE_MACHINE}:
            notes.append(f"Runs in {folder} differ in {', '.join(sorted(unlike))}.")
        groups[str(folder)] = runs
    return groups, notes


def compare_groups(
    runs: dict[str, list[RunReader]], target: float | None, notes: list[str]
) -> Comparison:
    """The target is by default the runs' own `until`, or else the lowest group's mean."""
    rng, groups, pairs = np.random.default_rng(0), [], []
    scores = {name: np.array([run.closing_score for run in own]) for name, own in runs.items()}
    means = {name: estimate_mean(own, rng) for name, own in scores.items()}
    if target is None:
        untils = {number(run.config.get("until")) for own in runs.values() for run in own}
        shared = untils.pop() if len(untils) == 1 else None
        target = min(mean.value for mean in means.values()) if shared is None else shared
    for name, own in runs.items():
        steps, seconds = zip(*(_cost(run, target) for run in own), strict=True)
        low, high = means[name][1:] if len(own) > 1 else (None, None)
        costs = sum(map(math.isfinite, steps)), _median(steps), _median(seconds)
        groups.append(
            Group(name, _env(own[0]), scores[name].tolist(), means[name].value, low, high, *costs)
        )
    for one, other in itertools.combinations(groups, 2):
        a, b = scores[one.name], scores[other.name]
        advantage = estimate_advantage(a, b, rng)
        verdict = f"{(one if advantage.value > 0.5 else other).name} is better"
        if min(len(a), len(b)) < ENOUGH_SEEDS:
            verdict = "too few seeds to tell"
        elif p_value(a, b, rng) >= 0.05:
            verdict = "no clear difference; more seeds may tell"
        pairs.append(Pair(one.name, other.name, *advantage, verdict))
    if len({group.env for group in groups}) > 1:
        notes = [
            *notes,
            "The groups are in different environments, so their scores may not compare.",
        ]
    if few := [group.name for group in groups if len(group.scores) < ENOUGH_SEEDS]:
        advice = f"Train at least {ENOUGH_SEEDS}."
        notes = [*notes, f"Too few seeds to trust the figures of {', '.join(few)}. {advice}"]
    return Comparison(groups, pairs, target, notes)


def _cost(run: RunReader, target: float) -> tuple[float, float]:
    """Steps and seconds until it was confirmed, or else until an evaluation first reached it."""
    lines = [x for x in run.metrics.evaluations.lines() if (number(x["eval_score"]) or 0) >= target]
    if run.config.get("until") == target:
        lines = [run.summary] if run.summary.get("stopped") == "until" else []
    return (lines[0]["steps"], lines[0].get("seconds", math.inf)) if lines else (math.inf, math.inf)


def _median(costs: Sequence[float]) -> float | None:
    return number(statistics.median(costs))


def _env(run: RunReader) -> str:
    return str(value_at(run.config, "env.id"))
