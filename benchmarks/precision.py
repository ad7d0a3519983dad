"""The tuned pixel recipes in float32, which is what a processor without bfloat16 gets."""

from pathlib import Path

import racing
from measure import header, reached, row, stock_score, train

FLOAT32 = ("--set", "precision=float32")


def float32(folder: Path) -> None:
    header("Recipe", "Seconds", "Steps", "30 stock games")
    run = train(folder, "pong", "--until", 18, *FLOAT32)
    row("`pong`", reached(run), run["steps"], stock_score(run["run"], 30, noops=30))
    print()
    header("Recipe", *racing.COLUMNS)
    racing.score_row("`carracing`", train(folder, "carracing", "--minutes", 3, *FLOAT32)["run"])
