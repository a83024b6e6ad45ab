"""What a record keeps of an autotuner: its plain source, and each config that it could choose."""

from __future__ import annotations

import ast
import copy
import functools
import json
import math
import re
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from .. import torch_names
from ..explain.standalone.triton_calls import KernelCall, LaunchConfig, TensorPlace
from .protocol import digest_of

_KEY_LENGTH = 12
_OPTIONS_IN_META = ("enable_fp_fusion", "launch_cooperative_grid", "launch_pdl")
_UNFILTERED = {
    # An accuracy job, or a cache of earlier tunings, leaves only one of the configs.
    "deterministic": False,
    "are_deterministic_algorithms_enabled": False,
    "force_filter_reduction_configs": False,
    "force_disable_caches": True,
    "autotune_pointwise": True,
}
_TUNED_HEURISTICS = ("POINTWISE", "REDUCTION", "PERSISTENT_REDUCTION", "SPLIT_SCAN")
_SMALLEST_HALVED_BLOCK = 128


@functools.lru_cache(maxsize=None)
def _file_of(autotuner: Any) -> str:
    if autotuner.filename:
        return str(autotuner.filename)
    # A template does not name its file, and has lost its function if another process compiled it.
    loaded = autotuner if autotuner.fn.fn else autotuner._reload_kernel()
    return str(loaded.fn.fn.__code__.co_filename)


@functools.lru_cache(maxsize=None)
def _plain_source(filename: str) -> str:
    """The kernel's file, less Inductor's autotuner."""
    text = Path(filename).read_text(encoding="utf-8")
    text = re.sub(r"(?ms)^@triton_heuristics\..*?^(?=@triton\.jit)", "\n", text)
    text = re.sub(r"(?m)^(from \S+\.runtime\.hints import .*|.*set_driver_to_.pu\(\))\n", "", text)
    return text.replace(", triton_heuristics\n", "\n").strip() + "\n"


def key_of(autotuner: Any) -> str:
    """The same for two kernels that compile to the same binary, whatever their names."""
    meta = autotuner.triton_meta
    facts = [
        _plain_source(_file_of(autotuner)).replace(autotuner.fn.__name__, ""),
        list(meta["signature"].items()),
        sorted(meta["constants"].items()),
        _attributes(autotuner),
        [meta.get(name) for name in (*_OPTIONS_IN_META, "disable_ftz")],
    ]
    if autotuner.heuristic_type.name not in _TUNED_HEURISTICS:
        # A template's number of warps and stages is a part of it.
        facts.append(str(_chosen_config(autotuner)))
    return digest_of(json.dumps(facts).encode())[:_KEY_LENGTH]


def argument_names(autotuner: Any, arguments: Sequence[Any]) -> list[str]:
    # The last arguments may only be there to work out the grid.
    count = len(arguments) - len(autotuner.inductor_meta.get("extra_launcher_args", ()))
    return list(autotuner.fn.arg_names)[:count]


def is_only_output(autotuner: Any, name: str) -> bool:
    """Whether what the argument holds before a launch is of no account."""
    if not name.startswith("in_out_ptr"):
        return name.startswith("out_ptr") and name not in autotuner.mutated_arg_names
    # Inductor also gives this name to a new buffer that stands for two of the kernel's results in turn.
    return not re.search(rf"tl\.(?!store\b)\w+\({name}\b", _plain_source(_file_of(autotuner)))


def call_of(autotuner: Any, arguments: Sequence[Any]) -> KernelCall:
    """The call that it has made with these arguments, in which each tensor is given as its `TensorPlace`."""
    named = dict(zip(argument_names(autotuner, arguments), arguments))
    usual, widest = _rebuilt(autotuner, {}, {"max_autotune_pointwise": True})
    chosen = _chosen_config(autotuner)
    configs = [chosen, *usual.configs, *_neighbours(usual, chosen), *widest.configs]
    distinct = {each.label: each for each in (_launch_config(usual, config, arguments) for config in configs)}
    return KernelCall(
        autotuner.fn.__name__,
        _plain_source(_file_of(autotuner)),
        dict(autotuner.triton_meta["signature"]),
        dict(autotuner.triton_meta["constants"]),
        _attributes(autotuner),
        {name: value for name, value in named.items() if isinstance(value, TensorPlace)},
        {name: value for name, value in named.items() if not isinstance(value, TensorPlace)},
        list(distinct.values()),
    )


def _attributes(autotuner: Any) -> list[Any]:
    return [[list(position), facts] for position, facts in autotuner.triton_meta["configs"][0].items()]


def _chosen_config(autotuner: Any) -> Any:
    # Under Triton's interpreter nothing is compiled or tuned, and the first config runs.
    return autotuner.launchers[0].config if autotuner.launchers else autotuner.configs[0]


def _rebuilt(autotuner: Any, *settings: Mapping[str, Any]) -> Iterator[Any]:
    """For each of the settings, a new autotuner that its heuristic makes under them. Nothing is compiled.

    The one that ran has forgotten its other configs, and its function too if another process compiled it.
    """
    name, filename = autotuner.fn.__name__, _file_of(autotuner)
    tree = ast.parse(Path(filename).read_text(encoding="utf-8"))
    [kernel] = (node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == name)
    heuristic = kernel.decorator_list[0]
    assert isinstance(heuristic, ast.Call)
    scope: dict[str, Any] = {"__file__": filename, "__name__": name}
    exec(compile(tree, filename, "exec"), scope)

    def value_of(expression: Any) -> Any:
        return eval(compile(ast.Expression(expression), filename, "eval"), scope)

    for changes in settings:
        keywords = {str(keyword.arg): value_of(keyword.value) for keyword in heuristic.keywords}
        keywords["inductor_meta"].update({**_UNFILTERED, **changes})
        yield value_of(heuristic.func)(**keywords)(scope[name].fn)


def _neighbours(autotuner: Any, chosen: Any) -> Iterator[Any]:
    """The configs that Inductor derives from its first ones, once it has compiled or timed them."""
    kind = autotuner.heuristic_type.name
    if kind not in _TUNED_HEURISTICS or autotuner.triton_meta.get("launch_cooperative_grid"):
        return
    # Coordinate descent tries other numbers of warps.
    other = copy.deepcopy(chosen)
    other.num_warps = other.num_warps // 2 if other.num_warps > 4 else other.num_warps * 2
    yield other
    # A looped reduction that takes many registers is also tried with half the block.
    for config in autotuner.configs if kind == "REDUCTION" else ():
        blocks = {name: size for name, size in config.kwargs.items() if re.fullmatch(r"R\d+_BLOCK", name)}
        if math.prod(blocks.values()) >= _SMALLEST_HALVED_BLOCK:
            halved = copy.deepcopy(config)
            halved.kwargs[max(blocks, key=blocks.__getitem__)] //= 2
            yield halved


def _launch_config(autotuner: Any, config: Any, arguments: Sequence[Any]) -> LaunchConfig:
    _, grid = torch_names.TRITON_GRID.call(autotuner, tuple(arguments), config)
    return LaunchConfig(list(map(int, grid)), dict(config.kwargs), _compile_options(autotuner, config))


def _compile_options(autotuner: Any, config: Any) -> dict[str, Any]:
    is_interpreted = not hasattr(autotuner.fn, "params")
    if torch_names.TRITON_OPTIONS.exists and not is_interpreted:
        facts = torch_names.TRITON_COMPILE_META.call(autotuner, config)
        return dict(torch_names.TRITON_OPTIONS.call(autotuner, config, facts))
    # An older torch works them out only while it compiles.
    facts = autotuner.inductor_meta
    return {
        "num_warps": config.num_warps,
        "num_stages": config.num_stages,
        "debug": facts.get("assert_indirect_indexing", True) and not facts.get("is_hip", False),
        "sanitize_overflow": False,
        **{name: autotuner.triton_meta[name] for name in _OPTIONS_IN_META if name in autotuner.triton_meta},
    }
