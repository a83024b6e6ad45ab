"""PyTorch's own harness, `benchmarks/dynamo`, with one job and one CSV for each model."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from inductor_rig.devices.discovery import torch_device
from inductor_rig.devices.gpus import CPU
from inductor_rig.devices.vendors import DEFAULT_AMP, VENDORS
from inductor_rig.errors import InputError, unknown
from inductor_rig.results.formats.harness_csv import read_harness_csv
from inductor_rig.results.records import PERFORMANCE, Config, Job, Result, StatusClass
from inductor_rig.results.settings import ResourceEstimate, UpstreamSettings
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites import checkouts
from inductor_rig.suites.harness import MODEL_DEFAULTS, Harness
from inductor_rig.suites.launch import EVERYTHING, Launch
from inductor_rig.suites.matrix import ROW_KEYS
from inductor_rig.suites.models import tables, torchbench
from inductor_rig.suites.models.dynamo_folder import SUITES, DynamoFolder
from inductor_rig.suites.selection import Selection, Target
from inductor_rig.worker.parameters.protocol import CompileOptions, ScriptParameters
from inductor_rig.worker.protocol import (
    AOT_INDUCTOR,
    CPP_WRAPPER,
    CRASHED,
    EAGER_FAIL_TO_RUN,
    EXPORT,
    FAIL_TO_RUN,
    INFRA_ERROR,
    MAX_AUTOTUNE,
    MODEL_FAIL_TO_LOAD,
    OOM,
    SCRATCH,
)

_CSV = "result.csv"
_BACKEND_FLAG = "--backend="
_AMP_VARIABLE = "INDUCTOR_AMP_DT"
_AMP_DTYPES = {"amp_bf16": "bfloat16", "amp_fp16": "float16"}
_EXPORT_FLAGS = {AOT_INDUCTOR: "--export-aot-inductor", EXPORT: "--export"}
_UNKNOWN_MODEL = {"millions": 200, "seconds": 30, "batch": 4}
_PRELOAD = {"huggingface": ("transformers:PreTrainedModel",), "timm_models": ("timm.data",), "torchbench": ()}
_HUB_FAILURE = re.compile(
    r"couldn't connect to '?https://huggingface|LocalEntryNotFoundError|HfHubHTTPError|OfflineModeIsEnabled"
    r"|(Server|Client) Error.*huggingface\.co|Max retries exceeded with url|urlopen error|ConnectError"
    r"|requests\.exceptions\.(ConnectionError|ReadTimeout|ProxyError)|Temporary failure in name resolution"
)


def requirements(suite: str, selection: Selection) -> Sequence[str]:
    return ("upstream", suite) if suite in SUITES else ()


def jobs(suite: str, selection: Selection, target: Target) -> list[Job] | None:
    if suite not in SUITES:
        raise unknown("suite of the upstream harness", suite, SUITES)
    _require_named_backend(selection.backend)
    environment = target.environment
    if selection.harness_dir:
        folder = DynamoFolder.at(selection.harness_dir, suite)
    elif environment:
        folder = DynamoFolder.at(checkouts.torch_tree(environment), suite)
    if not environment and (suite == "torchbench" or not selection.harness_dir):
        return None
    harness_dir, commit = str(selection.harness_dir) if selection.harness_dir else None, None
    if suite == "torchbench" and environment:
        commit = torchbench.locate(environment, folder)
        models = torchbench.models(torchbench.tree(environment, commit))
    else:
        models = folder.listed_models()
    found = []
    for config, options in selection.configs(target, suite):
        if _times_an_export(config.scenario, options):
            continue
        arguments = [*_arguments(folder, config, options, target), *selection.harness_args]
        settings = UpstreamSettings(
            harness_dir=harness_dir,
            torchbench=commit,
            arguments=tuple(arguments),
            mode_variables=_mode_variables(config, options),
        )
        skipped = folder.skipped_models(config, options, "--no-skip" in arguments).difference(
            selection.models
        )
        for model in sorted(models - skipped):
            found.append(Job(config, model, replace(settings, demand=_estimate(model, config))))
    return found


def _require_named_backend(backend: str) -> None:
    if ":" in backend:
        raise InputError("The upstream harness cannot load a backend from a file.", "Use --harness builtin.")


def backend_of(job: Job) -> str:
    arguments = job.settings.arguments if isinstance(job.settings, UpstreamSettings) else ()
    named = (argument for argument in arguments if argument.startswith(_BACKEND_FLAG))
    return next(named, "inductor").removeprefix(_BACKEND_FLAG)


def with_backend(job: Job, backend: str) -> UpstreamSettings:
    """The settings of a stored job, for another backend."""
    old = _BACKEND_FLAG + backend_of(job)
    if not isinstance(job.settings, UpstreamSettings) or old not in job.settings.arguments:
        raise InputError(f"--backend does not apply to {job.config.label}.", "Leave it out.")
    _require_named_backend(backend)
    arguments = (_BACKEND_FLAG + backend if word == old else word for word in job.settings.arguments)
    return replace(job.settings, arguments=tuple(arguments))


def _times_an_export(scenario: str, options: CompileOptions) -> bool:
    return scenario == PERFORMANCE and options.compile_mode == EXPORT


def _impossible(selection: Selection) -> Iterator[str]:
    yield from selection.impossible()
    if any(
        _times_an_export(combination.scenario, combination.options) for combination in selection.possible()
    ):
        yield f"{EXPORT} is left out of the timed jobs: the upstream harness only checks its accuracy."


def _mode_variables(config: Config, options: CompileOptions) -> dict[str, str]:
    if options.compile_mode == MAX_AUTOTUNE:
        # An accuracy job would otherwise check whichever library call wins, and no Triton template.
        only_triton = config.scenario != PERFORMANCE and config.device != CPU
        backends = {"TORCHINDUCTOR_MAX_AUTOTUNE_GEMM_BACKENDS": "TRITON"} if only_triton else {}
        return {"TORCHINDUCTOR_MAX_AUTOTUNE": "1", **backends}
    return {"TORCHINDUCTOR_CPP_WRAPPER": "1"} if options.compile_mode == CPP_WRAPPER else {}


def _estimate(model: str, config: Config) -> ResourceEstimate:
    known = tables.table(config.suite)["models"] if config.suite in tables.SUITES else {}
    row = known.get(model, _UNKNOWN_MODEL)
    if config.scenario == PERFORMANCE:
        # It says nothing of when it times, so it holds the GPU throughout.
        return replace(tables.guess_resources(row, config), gpu_memory=EVERYTHING)
    # Unlike ours, its float64 run has an optimizer, and Adam's moments about double what a weight takes.
    with_adam = config.mode == "training" and row.get("optimizer", "adam") == "adam"
    return tables.guess_resources({**row, "millions": row["millions"] * (2 if with_adam else 1)}, config)


def _arguments(folder: DynamoFolder, config: Config, options: CompileOptions, target: Target) -> list[str]:
    def needed(*flags: str) -> list[str]:
        for flag in flags:
            if flag not in folder.flags:
                raise InputError(
                    f"The harness in {folder.path} has no {flag}.", "Use a newer one, or --harness builtin."
                )
        return list(flags)

    device = torch_device(config.device)
    if device == "xpu" and not folder.mentions("xpu"):
        raise InputError(
            f"The harness in {folder.path} does not know XPU.", "Use a newer one, or --harness builtin."
        )
    export_flag = _EXPORT_FLAGS.get(options.compile_mode)
    compiler = needed(export_flag) if export_flag else [_BACKEND_FLAG + options.backend]
    arguments = [f"--{config.scenario}", "-d", device, *compiler]
    # Before there was a flag for it, inference was what happened without --training.
    if config.mode == "training" or "--inference" in folder.flags:
        arguments.append(f"--{config.mode}")
    if config.dtype in _AMP_DTYPES:
        arguments += [*needed("--amp"), *_amp_arguments(folder, config, target)]
    else:
        arguments += needed(f"--{config.dtype}")
    if options.shapes == "dynamic":
        arguments += [*needed("--dynamic-shapes"), *sorted({"--dynamic-batch-only"} & folder.flags)]
    if not options.cudagraphs:
        arguments += needed("--disable-cudagraphs")
    return arguments + (needed("--freezing") if options.freezing else [])


def _amp_arguments(folder: DynamoFolder, config: Config, target: Target) -> list[str]:
    if "--amp-dtype" in folder.flags:
        return ["--amp-dtype", _AMP_DTYPES[config.dtype]]
    declared = _AMP_VARIABLE in target.declared or folder.mentions(_AMP_VARIABLE)
    varies = config.device in VENDORS and VENDORS[config.device].default_amp_varies
    if declared or (DEFAULT_AMP[config.device] == config.dtype and not varies):
        return []
    raise InputError(
        f"The harness in {folder.path} has no --amp-dtype, and cannot run {config.dtype} on {config.device}.",
        f"Choose other --dtypes. If it is patched to read {_AMP_VARIABLE}, name that in the stack's env.",
    )


def prepare(jobs: Sequence[Job], environment: Environment, say: Callable[[str], None]) -> None:
    commits = {job: job.settings_as(UpstreamSettings).torchbench for job in jobs}
    for commit in {commit for commit in commits.values() if commit is not None}:
        torchbench.install(environment, commit, {(job.model,) for job in jobs if commits[job] == commit}, say)


def launch(job: Job, environment: Environment) -> Launch:
    settings, config = job.settings_as(UpstreamSettings), job.config
    path = Path(settings.harness_dir or checkouts.torch_tree(environment))
    parameters = ScriptParameters(
        str(DynamoFolder.at(path, config.suite).script),
        [*settings.arguments, f"--only={job.model}", f"--output={SCRATCH}/{_CSV}"],
        timed=config.scenario == PERFORMANCE,
    )
    if settings.torchbench is not None:
        parameters = torchbench.within_install(parameters, environment, settings.torchbench)
    amp = {_AMP_VARIABLE: _AMP_DTYPES[config.dtype]} if config.dtype in _AMP_DTYPES else {}
    model_class = [f"transformers:{job.model}"] if config.suite == "huggingface" else []
    return Launch(
        "script",
        vars(parameters),
        imports=("torch", *environment.imports) if environment.imports else (),
        preload=("torch", "pandas", "scipy.stats", "yaml", *_PRELOAD[config.suite], *model_class),
        variables={**amp, **settings.mode_variables, **settings.variables},
        import_variables=settings.mode_variables,
        interpret=_interpret,
        packages=parameters.packages,
    )


def _interpret(reported: Result, scratch: Path, log_ending: str) -> Result:
    job = reported.job
    if reported.status == OOM:
        return reported
    try:
        rows = read_harness_csv(scratch / _CSV, job.config) if (scratch / _CSV).exists() else []
    except InputError as error:
        return Result(job, CRASHED, f"the harness wrote an unreadable CSV: {error.cause}")
    row = next((row for row in rows if row.job.model == job.model), None)
    if row and row.status_class in (StatusClass.PASSED, StatusClass.SKIPPED):
        if reported.reason:
            return Result(job, CRASHED, f"the harness wrote {row.status}, but then: {reported.reason}")
        return replace(
            row,
            job=job,
            details=replace(
                reported.details, batch_size=row.details.batch_size, conflict=row.details.conflict
            ),
        )
    # A performance row does not say at which step the job failed.
    may_not_have_loaded = (
        row is None
        or job.config.scenario == PERFORMANCE
        or row.status in (EAGER_FAIL_TO_RUN, MODEL_FAIL_TO_LOAD)
    )
    if may_not_have_loaded and (found := _HUB_FAILURE.search(log_ending)):
        return Result(job, INFRA_ERROR, f"a download failed ({found[0][:80]})")
    if row is None or row.status_class is StatusClass.MISSING:
        return Result(
            job, CRASHED, f"the harness wrote no result: {reported.reason or 'it exited with code 0'}"
        )
    error_lines = re.findall(
        r"^(?:\w+\.)*(\w*(?:Error|Exception|Failed)\w*: .{0,300})", log_ending, re.MULTILINE
    )
    reason = error_lines[-1] if error_lines else row.reason or reported.reason
    # A performance row gives no cause, and a job that ran out of memory is owed another try.
    status = OOM if row.status == FAIL_TO_RUN and "out of memory" in reason.lower() else row.status
    return replace(row, job=job, status=status, reason=reason)


HARNESS = Harness(
    name="upstream",
    options=frozenset({*ROW_KEYS, "matrix", "backend", "harness_dir", "harness_args"}),
    defaults=MODEL_DEFAULTS,
    unused=Selection.idle_switches,
    impossible=_impossible,
    prepare=prepare,
    requirements=requirements,
    jobs=jobs,
    launch=launch,
)
