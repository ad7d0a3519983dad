"""A Ray cluster (Moritz et al., 2018). Ray is imported here and nowhere else."""

import contextlib
import dataclasses
import logging
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from speedrun.core.errors import NodeLost, RunError, SpeedrunError, UserError, one_line
from speedrun.core.types import Display, Run
from speedrun.envs.batch import table_type
from speedrun.envs.interface import Interface
from speedrun.envs.source import Source
from speedrun.launch.away import Station, carry_out, columns, fill
from speedrun.launch.losses import Losses
from speedrun.launch.mirror import Change, whole
from speedrun.launch.parcel import Parcel, own_modules
from speedrun.launch.tasks import Outcome, pack
from speedrun.run.folder import RunFolder

_NODE_WAIT = 600  # seconds
_MOST_WAITING = 64  # processes on a node


@contextlib.contextmanager
def connected(address: str, display: Display) -> Iterator[None]:
    """Never starts a cluster. A connection that the user has made already is left as it is."""
    if ray.is_initialized():
        yield
        return
    host, _, port = address.rpartition(":")
    if address != "auto" and ("/" in host or not (host and port.isdigit())):
        raise UserError(f"--ray takes auto or the head's HOST:PORT, not {address!r}.")
    try:
        if address != "auto":  # Ray itself would try for minutes
            socket.create_connection((host.strip("[]"), int(port)), 5).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, OverflowError, RuntimeError) as error:
        raise UserError(
            f"Cannot join a Ray cluster at {address} ({one_line(error):.400}). Start one with"
            " `ray start`, and run this on one of its nodes."
        ) from None
    try:
        if not ray.cluster_resources().get("CPU"):
            display.say("Waiting for a node with a CPU to join the cluster.")
        yield
    finally:
        ray.shutdown()


class Tasks:
    """Each run is a Ray task on one CPU, and sends its files here as it goes."""

    def __init__(self, tasks: int, display: Display) -> None:
        self.slots = max(1, min(tasks, sum(_cpus().values())))
        self._display, self._modules = display, own_modules()
        self._task: Any = ray.remote(num_cpus=1, max_retries=0)(carry_out)

    def perform(self, path: Path, packed: bytes) -> Outcome:
        folder, losses = RunFolder(path), Losses()
        folder.checkpoints.mkdir(parents=True, exist_ok=True)
        try:
            with folder.locked():
                while True:
                    try:
                        return self._attempt(folder, Parcel(packed, self._modules))
                    except NodeLost as loss:
                        self._display.say(f"{path.name}: {losses.count(loss)}")
        except SpeedrunError as error:
            return error

    def close(self) -> None:
        pass

    def _attempt(self, folder: RunFolder, parcel: Parcel) -> Outcome:
        stream = self._task.remote(parcel, whole(folder.path), str(folder.path))
        try:
            with _explained():
                while not folder.stop.exists():
                    if ray.wait([stream], timeout=0.25)[0]:
                        item = ray.get(next(stream))
                        if isinstance(item, Run):
                            return dataclasses.replace(item, path=folder.path)
                        if not isinstance(item, Change):
                            return item  # type: ignore[no-any-return]
                        item.apply(folder.path)
            return None
        finally:
            ray.cancel(stream)


class Stations:
    """A team with an actor on each node but this one, or on this one if no other has CPUs."""

    def __init__(self, source: Source, interface: Interface, size: int, waits: bool) -> None:
        """Environments that mostly wait get a process each, and others one for each CPU."""
        nodes = _cpus()
        if len(nodes) > 1:
            nodes.pop(ray.get_runtime_context().get_node_id(), None)
        ends = (np.cumsum([0, *nodes.values()]) * size // sum(nodes.values())).tolist()
        parcel = Parcel(pack((source, interface.model_dump())), own_modules())
        self.table = np.zeros((), table_type(interface, size))
        self._timeout = min(60 + interface.env.timeout * (size + 2), 1e9)
        self._stations: list[tuple[Any, Any, list[Any]]] = []
        self._calls = []
        for (node, cpus), start, end in zip(nodes.items(), ends, ends[1:], strict=False):
            if rows := range(start, end):
                there = NodeAffinitySchedulingStrategy(node, soft=False)
                actor = _STATION.options(scheduling_strategy=there, **_STATION_OPTIONS).remote()
                own = columns(self.table, slice(start, end))
                self._stations.append((actor, own.pop("action"), list(own.values())))
                self._calls.append(
                    actor.open.remote(parcel, size, rows, _MOST_WAITING if waits else cpus)
                )
        self._replies()

    def ask(self, method: str, *arguments: Any) -> None:
        self._calls = [
            actor.call.remote(actions.tobytes(), method, *arguments)
            for actor, actions, _ in self._stations
        ]

    def wait(self) -> dict[int, Any]:
        results: dict[int, Any] = {}
        for (_, _, targets), (result, data) in zip(self._stations, self._replies(), strict=True):
            fill(targets, data)
            results |= result
        return results

    def close(self) -> None:
        ray.wait(
            [x.close.remote() for x, *_ in self._stations],
            num_returns=len(self._stations),
            timeout=10,
        )
        for actor, *_ in self._stations:
            ray.kill(actor)

    def _replies(self) -> list[Any]:
        with _explained():
            replies: list[Any] = ray.get(self._calls, timeout=self._timeout)
        for reply in replies:
            if isinstance(reply, SpeedrunError):
                raise reply
        return replies


# A run has stations for training and for scoring, which take turns, so they reserve no CPUs.
_STATION_OPTIONS = {"num_cpus": 0, "enable_task_events": False}  # events would slow every tick
_STATION: Any = ray.remote(Station)


def _cpus() -> dict[str, int]:
    """Of each live node that has any. Waits a while for one to join."""
    for _ in range(_NODE_WAIT):
        with _explained():
            alive = [node for node in ray.nodes() if node["Alive"]]
        cpus = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in alive}
        if any(cpus.values()):
            return {node: count for node, count in cpus.items() if count}
        time.sleep(1)
    raise RunError(f"The Ray cluster has had no node with a CPU for {_NODE_WAIT} s.")


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise RunError(f"Work on the Ray cluster failed.\n{error}") from None
    except ray.exceptions.RayError as error:
        raise NodeLost(
            f"A node or a process of the cluster is lost. {one_line(error):.300}"
        ) from None
