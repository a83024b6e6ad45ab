"""The ways of compiling a model that `--compile-modes` names, and what cannot be combined with each."""

from dataclasses import dataclass

from inductor_rig.worker.parameters.protocol import CompileOptions
from inductor_rig.worker.protocol import AOT_INDUCTOR, CPP_WRAPPER, DEFAULT_MODE, EXPORT, MAX_AUTOTUNE


@dataclass(frozen=True)
class CompileMode:
    variant: str
    """As in the file names of PyTorch's dashboard."""
    time_factor: float
    """A guess at how much longer a job takes than in the default mode."""
    cudagraphs: bool = True
    exports: bool = False


COMPILE_MODES = {
    DEFAULT_MODE: CompileMode("", 1),
    MAX_AUTOTUNE: CompileMode("max_autotune", 4),
    CPP_WRAPPER: CompileMode("cpp_wrapper", 2, cudagraphs=False),
    AOT_INDUCTOR: CompileMode("aot_inductor", 2.5, cudagraphs=False, exports=True),
    EXPORT: CompileMode("export", 0.5, cudagraphs=False, exports=True),
}


def why_impossible(mode: str, options: CompileOptions) -> str:
    """Why no job can have this mode and these options, or empty if one can."""
    name, exports = options.compile_mode, COMPILE_MODES[options.compile_mode].exports
    if exports and mode == "training":
        return f"{name} is left out in training: an exported model has no backward pass."
    # A backend in a file may well end by calling Inductor.
    may_be_inductor = options.backend == "inductor" or (":" in options.backend and not exports)
    if name != DEFAULT_MODE and not may_be_inductor:
        return f"{name} is left out: it cannot use another --backend."
    return ""
