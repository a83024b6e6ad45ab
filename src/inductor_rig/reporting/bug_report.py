"""A finding as a Markdown report, ready to paste into the tracker of PyTorch or Triton."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from inductor_rig.reporting.findings import STAGE_NAMES, facts_of
from inductor_rig.reporting.markdown import escaped, table
from inductor_rig.reporting.text import joined, printable
from inductor_rig.results.findings import Finding, Stage, folder_of
from inductor_rig.results.runs import Run
from inductor_rig.stacks.description import described
from inductor_rig.worker.explain.protocol import KERNEL_FILE, REPRODUCER_FILE
from inductor_rig.worker.protocol import FAIL_ACCURACY, PASS

_OPERATORS_IN_TITLE = 4
_LONGEST_BLOCK = 12_000
_FOLDERS = re.compile(
    r"""(?<=File ")/[^"\n]*/(?:site|dist)-packages/|(?<=File ")/[^"\n]*/"""
    r"""|(?:(?<![\w./)\]-])|(?<=-[IL]))(?!//)/(?:[^\s"':]*/(?:site|dist)-packages/|(?:[^\s/"':]+/)+)"""
)
"""The folders of an absolute path: in a traceback, where they may have spaces, or anywhere but in a URL."""


def bug_report(run: Run, finding: Finding, others: Sequence[Finding]) -> str:
    """A finding as Markdown for an issue tracker. `others` are the jobs that have the same cause."""
    finding = _without_paths(run, finding)
    config, evidence = finding.config, finding.evidence
    how = joined(", ", config.dtype, config.mode, config.device, config.variant)
    blocks = [
        f"# {escaped(_title(finding))}",
        escaped(f"{finding.model} ({how}) ends as {finding.status}: {finding.reason}"),
        *table(["", ""], [(name.capitalize(), fact) for name, fact in facts_of(finding)]),
        *(["## Expected and actual values", _block(evidence.description)] if evidence.description else ()),
        *_reproducer(run, finding),
        *_kernel(run, finding),
        *_experiments(finding),
        *(["## Also fails for this reason"] if others else ()),
        *table(["Model", "Configuration"], [(other.model, other.config.label) for other in others]),
        "## Versions",
        *table(["", ""], [(name, _FOLDERS.sub("", text)) for name, text in _versions(run, finding)]),
    ]
    return "\n\n".join(blocks) + "\n"


def _without_paths(run: Run, finding: Finding) -> Finding:
    """The finding with this host's folders taken off each path, which leaves a file's name or its package."""
    own_files = (*run.plan.files, finding.evidence.source or "")
    folders = {str(run.path), *(str(PurePath(file).parent) for file in own_files if file.count("/") > 1)}

    def plain(text: str) -> str:
        # These may have spaces in their names.
        for folder in sorted(folders, key=len, reverse=True):
            text = text.replace(f"{folder}/", "")
        return _FOLDERS.sub("", text)

    evidence, suspected = finding.evidence, finding.suspected
    texts = {name: plain(value) for name, value in vars(evidence).items() if isinstance(value, str)}
    evidence = replace(
        evidence,
        **texts | {"script": evidence.script},  # type: ignore[arg-type]
        settings=[plain(setting) for setting in evidence.settings],
        variables={name: plain(value) for name, value in evidence.variables.items()},
    )
    return replace(
        finding,
        reason=plain(finding.reason),
        evidence=evidence,
        suspected=suspected and replace(suspected, description=plain(suspected.description)),
        notes=tuple(map(plain, finding.notes)),
        experiments=tuple(replace(each, reason=plain(each.reason)) for each in finding.experiments),
    )


def _title(finding: Finding) -> str:
    if finding.stage is Stage.EAGER:
        how = "with no miscompile" if finding.evidence.kind else "without the compiler"
        return f"{finding.model} fails {how}"
    if finding.stage is Stage.UNKNOWN and not finding.evidence.has_reproducer:
        return f"{finding.model} failed, and no fault of the compiler has been confirmed"
    operators = list(dict.fromkeys(finding.evidence.operators))
    subject = ", ".join(operators) if 0 < len(operators) <= _OPERATORS_IN_TITLE else finding.model
    what = "gives a wrong result for" if finding.status == FAIL_ACCURACY else "crashes on"
    title = f"torch.compile {what} {subject} on {finding.config.device}"
    return f"With local changes to the stack, {title}" if finding.suspected else title


def _reproducer(run: Run, finding: Finding) -> Iterator[str]:
    evidence = finding.evidence
    if not evidence.has_reproducer:
        return
    yield "## Reproducer"
    if evidence.script:
        yield "Save this as a file, and run it with Python. `TORCHDYNAMO_DISABLE=1` makes it pass."
        yield _block(evidence.script, "python")
    else:
        yield from _attached_reproducer(run, finding)
    if evidence.carried:
        yield f"It holds code from {escaped(', '.join(evidence.carried))}. Check that you may publish that."
    yield "Its output:"
    yield _block(evidence.output)


def _attached_reproducer(run: Run, finding: Finding) -> Iterator[str]:
    evidence = finding.evidence
    yield (
        f"Attach {_attachments(run, finding, REPRODUCER_FILE)}. `python {REPRODUCER_FILE}` compares "
        f"the compiled result (`{evidence.backend}`) with eager on the real inputs. It exits 1 while "
        "the fault is there, and 0 once it is gone or with `TORCHDYNAMO_DISABLE=1`. "
        + (
            "It compiles this:"
            if evidence.code
            else "It runs the whole model, and so needs that model's packages."
        )
    )
    variables = [f"# {name}={value}" for name, value in evidence.variables.items()]
    yield _block(joined("\n\n", "\n".join([*variables, *evidence.settings]), evidence.code), "python")


def _kernel(run: Run, finding: Finding) -> Iterator[str]:
    if finding.evidence.has_kernel_reproducer:
        yield "## The kernel alone"
        yield (
            f"Attach {_attachments(run, finding, KERNEL_FILE)}. `python {KERNEL_FILE}` launches the "
            "kernel with Triton alone, on its real inputs and under each autotuning config, and compares it "
            "with saved values. The IR is that of the first config that is wrong. Its output:"
        )
        yield _block(finding.evidence.kernel_output)


def _attachments(run: Run, finding: Finding, script: str) -> str:
    files = folder_of(run.path, finding.job).glob(script.replace(".py", ".*"))
    return ", ".join(
        f"`{name}`" for name in sorted((file.name for file in files), key=lambda n: (n != script, n))
    )


def _experiments(finding: Finding) -> Iterator[str]:
    if finding.experiments:
        yield "## The whole model, stage by stage"
    rows = [
        (
            STAGE_NAMES[experiment.stage],
            "right" if experiment.status == PASS else joined(": ", experiment.status, experiment.reason),
        )
        for experiment in finding.experiments
    ]
    yield from table(["Compiled up to and including", "Result"], rows)


def _versions(run: Run, finding: Finding) -> Iterator[tuple[str, str]]:
    for stack in run.stacks:
        if stack.name == finding.config.stack:
            yield from described(stack).items()
    result = next(outcome.result for outcome in run.outcomes if outcome.job == finding.job)
    if result.gpu != "cpu":
        yield "GPU", result.hardware
        drivers = {gpu.driver for gpu in run.gpus if gpu.label == result.gpu}
        yield from (("GPU driver", driver) for driver in drivers if driver)
    yield "processor", run.host.processor if run.host else ""


def _block(text: str, language: str = "text") -> str:
    text = printable(text).strip("\n")
    text = text if len(text) <= _LONGEST_BLOCK else text[:_LONGEST_BLOCK] + "\n…"
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"
