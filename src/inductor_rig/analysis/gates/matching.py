"""Finding a configuration's counterpart in a baseline or a history."""

import re
from collections.abc import Collection, Mapping

from inductor_rig.devices.vendors import DEFAULT_AMP
from inductor_rig.errors import InputError
from inductor_rig.results.records import Config
from inductor_rig.results.runs import Run
from inductor_rig.results.variants import without_file


def models_by_config(run: Run) -> dict[Config, set[str]]:
    return {config: set(outcomes) for config, outcomes in run.models.items()}


def counterpart(
    config: Config, models: Collection[str], candidates: Mapping[Config, Collection[str]]
) -> Config | None:
    """The candidate that agrees with `config` on everything that both state, the stack apart.

    Of several, it is the one that agrees on most; then the same stack's, and then one that names no stack.
    """
    fitting = (other for other, theirs in candidates.items() if fits(config, models, other, theirs))
    ranked = sorted(((_agreement(config, other), other) for other in fitting), reverse=True)
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
        names = " and ".join(repr(f"{other.stack} {other.label}".strip()) for _, other in ranked[:2])
        raise InputError(
            f"Both {names} could be the counterpart of {config.label!r}.",
            "Name one file, or choose with --series, --suite, --dtype, --mode or --device.",
        )
    return ranked[0][1] if ranked else None


def fits(ours: Config, our_models: Collection[str], theirs: Config, their_models: Collection[str]) -> bool:
    """Whether the two agree on everything that both state, the stack apart."""
    # A file's name cannot say where a variant of the user's own ends and their suite begins.
    if re.split(r"[\W_]+", ours.stem) == re.split(r"[\W_]+", theirs.stem):
        return True
    # A series in a data.js has a free title and no other field, so only its benchmarks identify it.
    titled = not (theirs.dtype or theirs.mode or theirs.device)
    unnamed = titled or not ours.suite or not theirs.suite
    if ours.suite != theirs.suite and not (unnamed and any(model in their_models for model in our_models)):
        return False
    device = ours.device or theirs.device
    dtypes = [
        DEFAULT_AMP.get(device, "amp") if side.dtype == "amp" else side.dtype for side in (ours, theirs)
    ]
    stated = (dtypes, (ours.mode, theirs.mode), (ours.device, theirs.device))
    agree = all(one == other or not one or not other for one, other in stated)
    # A variant that does not say which file its backend came from fits any file.
    same_variant = theirs.variant in (ours.variant, without_file(ours.variant))
    return agree and ours.scenario == theirs.scenario and same_variant


def _agreement(ours: Config, theirs: Config) -> tuple[int, bool, bool]:
    equal = sum(one == other for one, other in zip(ours.series, theirs.series, strict=True))
    # Such titles as "CPU Benchmark Results" and "GPU Benchmark Results" are all that tells two series apart.
    words = re.split(r"[\W_]+", theirs.suite.lower())
    equal += not theirs.device and ours.device != "" and ("cpu" if ours.device == "cpu" else "gpu") in words
    return equal, ours.stack == theirs.stack, not theirs.stack
