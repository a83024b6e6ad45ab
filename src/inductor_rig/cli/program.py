"""Every task, for `tasks.py`, the Nox sessions and the `inductor-rig` script alike."""

from collections.abc import Sequence

from invoke.collection import Collection
from invoke.program import Program

from inductor_rig import __version__
from inductor_rig.cli import benchmarks, blame, judging, publishing, reports, running, stack_tasks

namespace = Collection(running.accuracy, running.perf, running.nightly, running.resume, running.repro)
namespace.add_task(reports.summary)
namespace.add_task(publishing.publish)
namespace.add_task(benchmarks.kernels)
namespace.add_task(benchmarks.bench)
namespace.add_task(blame.pr)
namespace.add_task(blame.bisect)
for task in (judging.gate, judging.accept, judging.compare, judging.trend, *stack_tasks.TASKS):
    namespace.add_task(task)


def main(arguments: Sequence[str] | None = None) -> None:
    program = Program(name="inductor-rig", binary="inductor-rig", namespace=namespace, version=__version__)
    program.run(None if arguments is None else ["inductor-rig", *arguments])
