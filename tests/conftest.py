import itertools

import hypothesis
import pytest
import torch

import speedrun

hypothesis.settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")
torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--device", default="auto", help="where the `train` fixture trains")


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train(tmp_path, pytestconfig):
    """`speedrun.train` into a new folder, on one thread, with short evaluations."""
    numbers = itertools.count()

    def train(target, settings=None, **options):
        quick = {"eval.episodes": 2, "eval.final_episodes": 4, "threads": 1, "env.workers": 0}
        if options.get("algo") != "a3c":  # which needs the CPU
            quick["device"] = pytestconfig.getoption("device")
        out = tmp_path / f"run-{next(numbers)}"
        return speedrun.train(
            target, settings=quick | (settings or {}), out=out, quiet=True, **options
        )

    return train
