"""One experiment of an explanation: a failed job again under another backend, or cut down to a reproducer."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import operator
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterator

import torch

from .. import torch_names
from ..accelerator import Accelerator
from ..audit.kernel_scores import WrongLaunch
from ..caches import reuse_own_graphs
from ..corpus.protocol import ReplayParameters
from ..corpus.records import KernelRecord
from ..job import RunningJob
from ..models.files.build import FunctionModel
from ..models.job_model import load
from ..models.load import LoadedModel, switch_off_dropout
from ..models.step import PRECISIONS, Precision
from ..parameters.protocol import CompileOptions, ModelParameters
from ..protocol import FAIL_ACCURACY, PASS, RUNNERS
from ..report import Failure
from .from_fx import graph_of
from .graph import Graph
from .kernel_script import corpus_evidence, kernel_evidence
from .protocol import LOST_EXCEPTION, Evidence, ExplainParameters
from .reducer import Reducer
from .reproducer import Reproducer
from .scripts import Script
from .settings import Setting, current_settings
from .stages import register_final_graph_backend
from .standalone.compiled import Case
from .wrong_kernel import WrongKernel

_RECORDING_BACKEND = "recording"
_NEIGHBOURHOODS = (6, 24)


def run(job: RunningJob) -> None:
    wanted = ExplainParameters.of(job.parameters)
    wanted = replace(wanted, deadline=min(wanted.deadline, time.time() + wanted.seconds))
    register_final_graph_backend()
    if wanted.step == "reduce":
        _reduce(job, wanted)
    elif wanted.step == "replay":
        _replay(job, wanted)
    elif wanted.step == "corpus":
        _replay_from_corpus(job, wanted)
    elif wanted.step == "audit":
        _audit(job, wanted)
    else:
        _run_the_job(job, wanted)


def _replay(job: RunningJob, wanted: ExplainParameters) -> None:
    """Launch the kernel that the failed job's audit has kept, with no model."""
    record = KernelRecord.from_text(Path(wanted.record_file).read_text(encoding="utf-8"))
    _conclude_alone(job, kernel_evidence(record, job.device, wanted))


def _replay_from_corpus(job: RunningJob, wanted: ExplainParameters) -> None:
    if job.device == "cpu":
        wanted = replace(wanted, variables={**wanted.variables, "TRITON_INTERPRET": "1"})
    _conclude_alone(job, corpus_evidence(ReplayParameters.of(job.parameters), job.device, wanted))


def _conclude_alone(job: RunningJob, evidence: Evidence) -> None:
    job.report.details.evidence = evidence
    if evidence.has_kernel_reproducer:
        raise Failure(FAIL_ACCURACY, "the kernel is wrong alone too")
    job.report.status = PASS


def _audit(job: RunningJob, wanted: ExplainParameters) -> None:
    """Run the job up to its first wrong kernel, which may save compiling the whole backward pass."""
    wrong = WrongKernel(job, wanted)

    def stop(launch: WrongLaunch) -> None:
        wrong.keep(launch)
        raise Failure(FAIL_ACCURACY, "a kernel is wrong")

    try:
        _run_the_job(replace(job, on_wrong_kernel=stop), wanted, audit="on")
    except Exception:
        # Autograd may have passed the failure on as another exception.
        if not wrong.scored:
            raise
    if wrong.scored:
        job.report.details.evidence = wrong.evidence()
        raise Failure(FAIL_ACCURACY, f"the kernel {wrong.scored.kernel} is wrong")


def _run_the_job(job: RunningJob, wanted: ExplainParameters, **changes: Any) -> None:
    """Run the failed job, with `changes` to its `CompileOptions`."""
    runner = importlib.import_module(f"..{RUNNERS[wanted.runner]}", __package__)
    runner.run(replace(job, parameters={**job.parameters, **changes}))


def _reduce(job: RunningJob, wanted: ExplainParameters) -> None:
    options = CompileOptions.of(job.parameters)
    graphs, settings = _record(job, wanted)
    reducer = Reducer(job, wanted, settings, options.backend)
    evidence = reducer.among(_candidates(graphs, wanted.near))
    if evidence is None:
        graphs.clear()
        evidence = _whole_model(job, replace(reducer, settings=settings), options.shapes == "dynamic")
    job.report.details.evidence = evidence
    job.report.status = PASS


def _record(job: RunningJob, wanted: ExplainParameters) -> tuple[list[Graph], list[Setting]]:
    """The graphs that Dynamo makes of the job, each with the inputs of its first call, and its settings."""
    graphs: dict[Any, Graph] = {}
    settings: list[Setting] = []

    def recording(module: Any, example_inputs: list[Any]) -> Any:
        def call(*args: Any) -> Any:
            if module not in graphs:
                settings[:] = current_settings(job)
                nodes = list(module.graph.nodes)
                values = dict(zip((node for node in nodes if node.op == "placeholder"), args))
                for node in nodes:
                    if node.op == "get_attr":
                        values[node] = operator.attrgetter(node.target)(module)
                graphs[module] = graph_of(nodes, values, torch.is_grad_enabled())
            return module(*args)

        return call

    torch_names.REGISTER_BACKEND.call(recording, name=_RECORDING_BACKEND)
    try:
        _run_the_job(job, wanted, backend=_RECORDING_BACKEND)
    except Exception as error:
        print(f"while its graphs were recorded, the job failed: {error!r:.400}")
    return list(graphs.values()), settings or current_settings(job)


def _candidates(graphs: list[Graph], near: str | None) -> Iterator[Graph]:
    """The graphs to try. First come the surroundings of the wrong module, which compile much sooner."""
    for graph in graphs:
        names = graph.names
        places = [index for index, operation in enumerate(graph.operations) if operation.module == near]
        if not (near and places):
            continue
        for reach in _NEIGHBOURHOODS:
            around = names[max(places[0] - reach, 0) : places[-1] + reach]
            if len(around) < len(names) / 2:
                with _unless_eager_refuses():
                    yield graph.keeping(set(around)).portable()
    for graph in graphs:
        with _unless_eager_refuses():
            yield graph.portable()


@contextlib.contextmanager
def _unless_eager_refuses() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print(f"a graph cannot be run on its own: {error!r:.200}")


def _whole_model(job: RunningJob, reducer: Reducer, dynamic: bool) -> Evidence:
    """The evidence from the first script of the whole model that shows the fault."""
    parameters = ModelParameters.of(job.parameters)
    precision = PRECISIONS[parameters.dtype]
    loaded = load(job, Accelerator(job.device))
    case = _case_of(loaded, precision)
    dynamic = dynamic or bool(loaded.compile_options.get("dynamic"))
    reproducer = replace(reducer.reproducer(reducer.wanted.symptom), export_mode=reducer.wanted.export_mode)
    if evidence := _short_model(reproducer, loaded, case, job.device, precision, dynamic):
        return evidence

    def from_file() -> Iterator[tuple[Reproducer, Script]]:
        if reproducer.recipe.path:
            yield reproducer, reproducer.for_file(case, dynamic, job.device, precision.weights)

    def saved() -> Iterator[tuple[Reproducer, Script]]:
        rates = switch_off_dropout(loaded.model)
        yield reproducer, reproducer.for_model(case, dynamic)
        if rates and parameters.training:
            for owner, name, rate in rates:
                setattr(owner, name, rate)
            yield reproducer, reproducer.for_model(case, dynamic)
        if reproducer.may_hit_graph_cache:
            with_caches = replace(reproducer, graph_cache=True)
            yield with_caches, with_caches.for_model(case, dynamic)

    if isinstance(loaded.model, FunctionModel):
        attempts = from_file()
    elif loaded.scope.named_values():
        attempts = itertools.chain(from_file(), saved())
    else:
        attempts = itertools.chain(saved(), from_file())
    for maker, script in attempts:
        if run := maker.confirmed(script):
            return maker.evidence(run, "", with_files=True)
    return Evidence()


def _short_model(
    reproducer: Reproducer, loaded: LoadedModel, case: Case, device: str, precision: Precision, dynamic: bool
) -> Evidence | None:
    """The evidence from a short script that holds the model as its file has it."""
    if reproducer.export_mode and loaded.writes_state:
        # An exported program keeps its state to itself, where the script cannot compare it.
        return None
    calls = loaded.all_calls
    if reproducer.symptom == LOST_EXCEPTION:
        calls = case.calls[: loaded.refused_calls[0].number]
    conversion = [repr(device)] if device != "cpu" else []
    if precision.weights != torch.float32:
        conversion.append(str(precision.weights))
    options = {**loaded.compile_options, **({"dynamic": True} if dynamic else {})}
    arguments = (case._replace(calls=calls), options, ", ".join(conversion))
    evidence = reproducer.confirmed_short_model(*arguments)
    if evidence is None and reproducer.may_hit_graph_cache:
        reuse_own_graphs()
        evidence = replace(reproducer, graph_cache=True).confirmed_short_model(*arguments)
    return evidence


def _case_of(loaded: LoadedModel, precision: Precision) -> Case:
    calls = loaded.all_calls
    for refused in loaded.refused_calls:
        calls.insert(refused.number - 1, refused.inputs)
    of_script = loaded.model.autocast if isinstance(loaded.model, FunctionModel) else None
    return Case(
        loaded.model,
        calls,
        loaded.needs_backward,
        precision.autocast or (of_script and of_script[1]),
        keeps_autograd=loaded.keeps_autograd and not loaded.needs_backward,
        may_raise=bool(loaded.refused_calls),
    )
