"""A function of tensors, recorded once as the kernels that it runs, and then played from that.

A small network spends most of its time in Python and autograd, and a GPU in launching kernels. A
recording has none of the first, and as a CUDA graph none of the second. Its bits are the same
before and after it has been recorded.
"""

import contextlib
import gc
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_WORTH_IT = 8  # calls with the same shapes
_MOST_SHAPES = 16
_MOST_BYTES = 2**24  # of all the kernels' results; beyond that a CPU is busy with arithmetic
_NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_BINDINGS = (torch._C._VariableFunctions, torch._C._nn, torch._C.TensorBase)


class Recording[T: Tensor | dict[str, Tensor]]:
    """The arguments are tensors, None, and tuples of those. Other tensors that the function reads
    may change only in place, and nothing else that it reads may change. Running it twice must do
    no more than running it once. A result holds good until the next call."""

    def __init__(self, function: Callable[..., T], enabled: bool = True) -> None:
        self._function, self._enabled = function, enabled
        self._calls: Counter[object] = Counter()
        self._plays: dict[object, Callable[..., T] | None] = {}

    def __call__(self, *arguments: Any) -> T:
        if not self._enabled:
            return self._function(*arguments)
        inputs = _tensors(arguments)
        key = tuple([(x.shape, x.stride()) for x in inputs])
        if play := self._plays.get(key):
            if torch.is_inference_mode_enabled():
                return play(*inputs)
            with torch.inference_mode():
                return play(*inputs)
        if key not in self._plays and len(self._plays) < _MOST_SHAPES:
            self._calls[key] += 1
            if self._calls[key] == _WORTH_IT:
                with _Recorder(inputs[0].is_cuda) as recorder:
                    result = self._function(*arguments)
                self._plays[key] = recorder.finish(inputs, result)
                return result
        # Autograd picks some other kernels while it is watched, and a resumed run must not.
        with contextlib.nullcontext() if torch.is_inference_mode_enabled() else _Mode():
            return self._function(*arguments)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has other tensors, so it records afresh."""
        return vars(self) | {"_calls": Counter(), "_plays": {}}

    @property
    def recorded(self) -> int:
        """How many shapes it plays."""
        return sum(play is not None for play in self._plays.values())


class _Call(NamedTuple):
    kernel: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    result: Any


class _Mode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or it imports the compiler stack, which takes over a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **kwargs or {})


class _Recorder(_Mode):
    def __init__(self, cuda: bool) -> None:
        super().__init__()
        self._cuda, self._bytes = cuda, 0
        self._calls: list[_Call] | None = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        call = _Call(func, args, kwargs or {}, result)
        if not (self._cuda or _is_view(call)):
            self._bytes += sum(x.nbytes for x in _tensors([result]))
        elsewhere = any(x.is_cuda != self._cuda for x in _tensors([args, result]))
        if elsewhere or self._bytes > _MOST_BYTES or _NEEDS_VALUES.intersection(func.tags):
            self._calls = None
        if self._calls is not None:
            self._calls.append(call)
        return result

    def finish(self, inputs: list[Tensor], result: Any) -> Callable[..., Any] | None:
        if self._calls is None or len({*map(id, inputs)}) < len(inputs):
            return None
        with torch.inference_mode():
            play = _write(self._calls, inputs, result)
            return _as_graph(play, inputs) if self._cuda else play


class _Rehearsal(_Mode):
    """Tells which kernel a call would run, without running it."""

    kernel: Any = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.kernel = func.overloadpacket
        raise NotImplementedError


def _tensors(values: Iterable[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, tuple | list):
            found += _tensors(value)
        elif value is not None and isinstance(value, Tensor):
            found.append(value)
    return found


def _is_view(call: _Call) -> bool:
    """`to` and `reshape` count as views even where they have made a copy."""
    tensors = _tensors([call.arguments[:1], call.result])
    return call.kernel.is_view and len({x.untyped_storage().data_ptr() for x in tensors}) == 1


def _binding(call: _Call) -> Any:
    """The kernel's own Python function if it has one, which takes a third less time to call."""
    packet = call.kernel.overloadpacket
    for place in _BINDINGS:
        if function := getattr(place, packet.__name__, None):
            with contextlib.suppress(TypeError, RuntimeError), _Rehearsal() as rehearsal:
                function(*call.arguments, **call.options)
            if rehearsal.kernel is packet:
                return function
    return call.kernel


def _write(calls: list[_Call], inputs: list[Tensor], result: Any) -> Callable[..., Any]:
    """A Python function with a line for each call. All in its text is a name of our making."""
    variables = {id(x): f"input{n}" for n, x in enumerate(inputs)}
    constants: dict[str, Any] = {}

    def spell(value: Any) -> str:
        if isinstance(value, Tensor) and id(value) in variables:
            return variables[id(value)]
        if isinstance(value, tuple | list) and _tensors(value):
            return f"[{', '.join(map(spell, value))}]"
        if isinstance(value, dict):
            return f"{{{', '.join(f'{spell(key)}: {spell(x)}' for key, x in value.items())}}}"
        constants[name := f"constant{len(constants)}"] = value
        return name

    lines = [f"def play({', '.join(variables.values())}):"]
    for call in calls:
        if _is_view(call) and id(call.arguments[0]) not in variables:
            continue  # a view of weights stays true, so it is a constant too
        unchanged = call.kernel.is_view and call.result is call.arguments[0]
        if unchanged or call.kernel is torch.ops.aten.detach.default:
            variables[id(call.result)] = spell(call.arguments[0])
            continue
        options = (f"{name}={spell(value)}" for name, value in call.options.items())
        text = f"{spell(_binding(call))}({', '.join([*map(spell, call.arguments), *options])})"
        lines.append(f" {(name := f'result{len(lines)}')} = {text}")
        if isinstance(call.result, tuple | list):
            variables |= {id(x): f"{name}[{n}]" for n, x in enumerate(call.result)}
        else:
            variables[id(call.result)] = name
    exec("\n".join([*lines, f" return {spell(result)}"]), constants)
    return constants["play"]  # type: ignore[no-any-return]


def _as_graph(play: Callable[..., Any], inputs: list[Tensor]) -> Callable[..., Any]:
    """A graph reads and writes fixed addresses. It is warmed up on a side stream, as CUDA needs."""
    fixed, graph, side = [x.clone() for x in inputs], torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        play(*fixed)
    torch.cuda.current_stream().wait_stream(side)
    gc.collect()  # an old graph must not be freed during the capture
    # So that it has a cuBLAS workspace of its own, as PyTorch's compiler gives its graphs.
    torch._C._cuda_clearCublasWorkspaces()
    with torch.cuda.graph(graph, stream=side):
        result = play(*fixed)
    torch._C._cuda_clearCublasWorkspaces()

    def replay(*inputs: Tensor) -> Any:
        torch._foreach_copy_(fixed, inputs)
        graph.replay()
        return result

    replay.play = play  # type: ignore[attr-defined]  # its constants must outlive the graph
    return replay
