"""Starting a team's worker early. Apart from `team`, so that it need not wait for NumPy."""

from contextlib import AbstractContextManager

from speedrun.core.processes import spare_worker


def spare_teammate() -> AbstractContextManager[None]:
    return spare_worker("speedrun.envs.team")
