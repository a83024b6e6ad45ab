"""Every task, for `tasks.py`, the Nox sessions and the `inductor-rig` script alike."""

from collections.abc import Sequence

from invoke.collection import Collection
from invoke.program import Program

from inductor_rig import __version__
from inductor_rig.cli.streams import tolerate_closed_output
from inductor_rig.cli.tasks import (
    bisect,
    cluster,
    explain,
    fuzz,
    kernels,
    pr,
    publish,
    replay,
    reports,
    results,
    running,
    stacks,
    unit_tests,
)
from inductor_rig.cli.usage import check_usage

_NAME = "inductor-rig"

namespace = Collection(
    *(running.accuracy, running.perf, running.nightly, running.resume, running.repro),
    *(kernels.kernels, kernels.bench, replay.replay, pr.pr, explain.explain, bisect.bisect),
    *(unit_tests.unit_tests, fuzz.fuzz),
    *(reports.summary, reports.workbook, publish.publish),
    *(results.gate, results.accept, results.compare, results.trend, results.dashboard),
    *(*stacks.TASKS, cluster.scheduler, cluster.worker),
)


def main(arguments: Sequence[str] | None = None, typed_as: str = "", tasks: Collection = namespace) -> None:
    tolerate_closed_output()
    program = Program(name=_NAME, binary=_NAME, binary_names=[_NAME], namespace=tasks, version=__version__)
    check_usage(program, typed_as)
    program.run(None if arguments is None else [_NAME, *arguments])
