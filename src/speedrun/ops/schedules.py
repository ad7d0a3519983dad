"""Values that change over a run."""


def linear(start: float, end: float, done: float) -> float:
    """`start` until `done` is 0, `end` once it is 1, and a straight line between."""
    return end if done >= 1 else start + (end - start) * max(done, 0.0)
