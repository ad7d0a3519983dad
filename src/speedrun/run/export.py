"""An agent as an ONNX file, which is written only once it has matched the agent's own `act`."""

import contextlib
import importlib
import json
import logging
import warnings
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from speedrun.core.errors import RunError, needing_extra, one_line
from speedrun.core.files import check_output, replacing
from speedrun.core.types import Array
from speedrun.envs.spaces import assemble, leaves, part_of
from speedrun.run.agent import Agent
from speedrun.run.graph import Graph, port_name

_EPISODES, _DECISIONS = 2, 10


def write_onnx(agent: Agent, path: Path) -> None:
    with needing_extra("onnx"):
        for library in ("onnx", "onnxscript", "onnxruntime"):
            importlib.import_module(library)
    check_output(path, ".onnx")
    interface, samples, graph = agent.card.interface, not agent.greedy, Graph(agent).eval()
    agent.greedy = True
    trials = list(_trials(agent, graph))
    blanks = tuple(torch.from_numpy(np.zeros(*port)) for port in graph.inputs.values())
    try:
        with _quietly():
            names = {"input_names": [*graph.inputs], "output_names": [*trials[0][1]]}
            program = torch.onnx.export(graph, blanks, **names, verbose=False)  # type: ignore[arg-type]
    except torch.onnx.OnnxExporterError as error:
        cause = one_line(error.__cause__ or error)
        raise RunError(f"PyTorch cannot export this network: {cause:.500}") from error
    assert program is not None
    facts = {
        "env_id": agent.env_id,
        "env_kwargs": agent.env_kwargs,
        "repeat": 6 if interface.env.atari.frame_skip == "random" else interface.repeat,
        "observations": interface.screens_seen,
        "samples": samples,
    }
    program.model.metadata_props["speedrun"] = json.dumps(facts)
    for node in program.model.graph:  # which would hold the paths of this computer's files
        node.metadata_props.clear()
    data = program.model_proto.SerializeToString()
    _compare(data, graph, trials)
    with replacing(path) as draft:
        draft.write_bytes(data)


def _trials(agent: Agent, graph: Graph) -> Iterator[tuple[dict[str, Array], dict[str, Any]]]:
    """Decisions of the agent on made-up episodes: the graph's inputs, and its right outputs."""
    interface, rng = agent.card.interface, np.random.default_rng(0)
    actions, parts = interface.actions, leaves(interface.space)
    for _ in range(_EPISODES):
        agent.reset(0)
        seen: deque[list[Array]] = deque(maxlen=interface.screens_seen)
        for decision in range(_DECISIONS):
            flags = [rng.permutation(n) <= rng.integers(n) for n in actions.choices]
            mask = np.concatenate([np.zeros(0, bool), *flags])
            for _ in range(agent.steps_to_hold + 1):
                values = [_invent(leaf, rng, interface.env.image.shade) for _, leaf in parts]
                seen.extend([values] * (1 if decision else interface.screens_seen))
                action = agent.act(assemble(interface.space, iter(values)), mask=mask)
            inputs = {"action_mask": mask, "first": np.array(decision == 0)}
            for (path, _), series in zip(parts, zip(*seen, strict=True), strict=True):
                name = port_name("observation", path)
                inputs[name] = np.reshape(series, graph.inputs[name].shape)
            right = dict.fromkeys(graph.outputs) | agent.inspect()
            right |= {port_name("action", path): part_of(action, path) for path in actions.parts}
            yield inputs, right


def _invent(space: spaces.Space[Any], rng: np.random.Generator, shade: str) -> Array:
    if shade == "luminance":
        from speedrun.envs.palette import colors

        codes = rng.choice([*colors()], (space.shape or ())[:2])
        return np.stack([codes >> 16, codes >> 8, codes], -1).astype(np.uint8)
    space.seed(int(rng.integers(2**31)))
    if isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded():
        low = np.clip(-1e4, space.low, space.high)  # bounds may be the largest floats
        return np.asarray(rng.uniform(low, np.clip(1e4, low, space.high)), space.dtype)
    return np.asarray(space.sample(), space.dtype)


def _compare(
    data: bytes, graph: Graph, trials: list[tuple[dict[str, Array], dict[str, Any]]]
) -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
    wanted = [port.name for port in session.get_inputs()]
    state = {name: np.ones(*port) for name, port in graph.states.items()}  # `first` must clear it
    misses: dict[str, int] = {}
    for inputs, right in trials:
        feed = {name: (inputs | state)[name] for name in wanted}
        got = dict(zip(right, session.run(list(right), feed), strict=True))
        state = {name: got[f"next_{name}"] for name in state}
        for name, expected in right.items():
            if expected is not None:
                misses[name] = misses.get(name, 0) + (not _close(got[name], expected))
    # Rounding can tip a near tie between two actions, or a value near zero, but not often.
    for name, count in misses.items():
        if count > len(trials) / 10:
            raise RunError(
                f"The exported {name} differs from the agent's in {count} of {len(trials)}"
                " decisions, so nothing was written."
            )


def _close(got: Array, expected: Any) -> bool:
    if got.dtype.kind != "f":
        return np.array_equal(got, expected)
    size = np.abs(np.nan_to_num(np.asarray(expected, float), neginf=0)).max()
    return np.allclose(got, expected, rtol=0, atol=0.02 * min(size, 1) + 1e-3 * size + 1e-9)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's remarks are about its own insides."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
