"""What a run records of its stacks and its hosts, and which of those facts differ between two runs."""

from collections.abc import Mapping
from dataclasses import dataclass

from inductor_rig.analysis.conditions import Conditions
from inductor_rig.results.runs import Run, StackRecord
from inductor_rig.stacks.description import modifications_of, packages_of, versions_of
from inductor_rig.stacks.spec.schema import IPEX, TORCH, TRITON

_PACKAGE = " package"
_DIGEST, _HARDWARE = "stack digest", "hardware"


@dataclass(frozen=True)
class StackChange:
    component: str
    before: str | None
    after: str | None


def host_changes(base: Run, head: Run) -> tuple[StackChange, ...]:
    """The changes in what the jobs found on their hosts, where both runs record it."""
    old, new = _host_facts(base), _host_facts(head)
    return tuple(
        StackChange(name, old[name], new[name]) for name in old if old[name] != new.get(name, old[name])
    )


def main_versions(stack: StackRecord) -> str:
    """Such as `Stack cuda: torch 2.11.0, triton 3.6.0`, and then its patches."""
    versions = [f"{name} {stack.versions[name]}" for name in (TORCH, TRITON, IPEX) if name in stack.versions]
    versions += [
        f"{name} {text}" for name, text in modifications_of(stack).items() if name.endswith("patches")
    ]
    return f"Stack {stack.name}: {', '.join(versions)}".rstrip(": ")


def toolchain_facts(run: Run) -> dict[str, str]:
    """What the run's results record of the host's compiler, vector instructions and driver."""
    details = [result.details for result in run.results]
    recorded = {
        "C++ compiler": {found.compiler for found in details},
        "vector instructions": {found.vector_isa for found in details},
        "GPU driver": {found.driver for found in details},
    }
    return {name: ", ".join(sorted(values - {""})) for name, values in recorded.items() if values - {""}}


def _host_facts(run: Run) -> dict[str, str]:
    facts = toolchain_facts(run)
    variables = {
        (result.details.compiler_variables and Conditions.of(result).variables) or "none"
        for result in run.results
        if result.details.compiler_variables is not None
    }
    if variables:
        facts["compiler variables"] = ", ".join(sorted(variables))
    return facts


def stack_changes(base: Run, head: Run) -> tuple[StackChange, ...]:
    return changed_facts(stack_facts(base), stack_facts(head))


def changed_facts(old: Mapping[str, str], new: Mapping[str, str]) -> tuple[StackChange, ...]:
    """The facts that differ. There are none where either run does not record its stack."""
    old, new = _for_each_stack(old, new), _for_each_stack(new, old)
    changed = [name for name in {**old, **new} if old and new and old.get(name) != new.get(name)]
    named = [name for name in changed if not name.endswith((_PACKAGE, "digest"))]
    if all(any(name.endswith(_PACKAGE) for name in facts) for facts in (old, new)):
        # A package of a component that has changed would say the same again.
        packages = (name.removesuffix(_PACKAGE) for name in changed if name.endswith(_PACKAGE))
        untold = [name for name in packages if not any(f"{told} ".startswith(f"{name} ") for told in named)]
        named += [name + _PACKAGE for name in untold]
    # The digest says less than any other difference.
    named = named or [name for name in changed if name.endswith("digest")]
    return tuple(StackChange(name, old.get(name), new.get(name)) for name in named)


def _for_each_stack(facts: Mapping[str, str], other: Mapping[str, str]) -> Mapping[str, str]:
    """The facts of a single stack, once for each stack of `other` if that is of a matrix."""
    if _DIGEST not in facts:
        return facts
    prefixes = [name.removesuffix(_DIGEST) for name in other if name.endswith(_DIGEST)] or [""]
    return {
        name if name == _HARDWARE else prefix + name: value
        for prefix in prefixes
        for name, value in facts.items()
    }


def stack_facts(run: Run, with_packages: bool = True) -> dict[str, str]:
    """All that is known of a run's stacks, each fact under a name such as `triton commit`."""
    facts: dict[str, str] = {}
    for stack in run.stacks:
        own = versions_of(stack) | {f"{name} commit": commit for name, commit in stack.commits.items()}
        own |= modifications_of(stack) | {_DIGEST: stack.digest}
        if with_packages:
            own |= {name + _PACKAGE: files for name, files in packages_of(stack).items()}
        prefix = f"{stack.name}: " if len(run.stacks) > 1 else ""
        facts |= {prefix + name: value for name, value in own.items()}
    if facts and (hardware := {result.hardware for result in run.results} - {""}):
        facts[_HARDWARE] = ", ".join(sorted(hardware))
    return facts
