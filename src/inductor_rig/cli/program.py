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

namespace = Collection(
    *(running.accuracy, running.perf, running.nightly, running.resume, running.repro),
    *(kernels.kernels, kernels.bench, replay.replay, pr.pr, explain.explain, bisect.bisect),
    *(unit_tests.unit_tests, fuzz.fuzz),
    *(reports.summary, reports.workbook, publish.publish),
    *(results.gate, results.accept, results.compare, results.trend, results.dashboard),
    *(*stacks.TASKS, cluster.scheduler, cluster.worker),
)


class _Program(Program):
    def parse_tasks(self) -> None:
        check_usage(self, namespace)
        super().parse_tasks()


def main(arguments: Sequence[str] | None = None) -> None:
    tolerate_closed_output()
    program = _Program(name="inductor-rig", binary="inductor-rig", namespace=namespace, version=__version__)
    program.run(None if arguments is None else ["inductor-rig", *arguments])
