"""Every task, for `tasks.py`, the Nox sessions and the `inductor-rig` script alike."""

from collections.abc import Sequence

from invoke.collection import Collection
from invoke.program import Program

from inductor_rig import __version__
from inductor_rig.cli import benchmarks, blame, cluster, judging, publishing, reports, running, stack_tasks

namespace = Collection(
    *(running.accuracy, running.perf, running.nightly, running.resume, running.repro),
    *(benchmarks.kernels, benchmarks.bench, blame.pr, blame.bisect),
    *(reports.summary, reports.workbook, publishing.publish),
    *(judging.gate, judging.accept, judging.compare, judging.trend),
    *(*stack_tasks.TASKS, cluster.scheduler, cluster.worker),
)


def main(arguments: Sequence[str] | None = None) -> None:
    program = Program(name="inductor-rig", binary="inductor-rig", namespace=namespace, version=__version__)
    program.run(None if arguments is None else ["inductor-rig", *arguments])
