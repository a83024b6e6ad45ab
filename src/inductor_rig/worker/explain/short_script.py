"""The one writer of short reproducers: what a person would write, in at most 50 lines that need only torch.

    case = ShortCase(
        title="Floor division is one too high.",
        source="def forward(x, y):\\n    return x // y",
        calls=["x = torch.arange(1, 65) * 0.5\\noutput = function(x, 0.1)"],
    )
    if script := write_short_script(case, Path("reproducer.py"), deadline=time.time() + 120):
        print(script.text, script.output)

The script makes the calls in eager and then compiled, each time after `torch.manual_seed(0)`. It exits 1
while the fault is there, 0 once it is gone or with `TORCHDYNAMO_DISABLE=1`, and 2 on any other trouble.
It is offered only after it has been run both ways, in new processes.

For a wrong result, the writer itself finds what is wrong. It runs the calls in this process, compiled too,
and looks at every variable that they or `setup` assign: values, gradients, dtypes, shapes, shared memory
and Python's own state. The script ends with the first wrong call, and compares only the worst thing. Its
tolerance is the most that the comparer allows there. An exception, a crash or a hang never runs here.
Only a script whose fault can end the process runs in a child, so a signal that kills another is not made 2.
"""

from __future__ import annotations

import ast
import re
import textwrap
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence

from .excerpts import global_names
from .protocol import CRASH, HANG, LOST_EXCEPTION, WRONG_VALUES
from .scripts import run_script
from .short_check import ShortCheck, first_wrong
from .standalone.conclusion import WRONG_RESULTS

MOST_LINES = 50
GRAPH_CACHE_VARIABLE = "TORCHINDUCTOR_FX_GRAPH_CACHE"
"""It is 0 unless the case sets it, since a graph that was cached before a fix would still show the fault."""
_EXIT_CODES = "Exits 1 while the fault is there, 0 once it is gone, and 2 on any other trouble."
_TROUBLE_IS_2 = "sys.excepthook = lambda *error: (traceback.print_exception(*error), os._exit(2))"
_SUPERVISOR = """\
compiling = mmap.mmap(-1, 1)
if os.fork():  # A child runs the rest, as the fault can end its process.
    status = os.wait()[1]
    killed_by = os.WTERMSIG(status) if compiling[0] else 0
    is_the_fault = killed_by in ({signals}) or os.WEXITSTATUS(status) == 1
    print(signal.strsignal(killed_by) if killed_by else "")
    sys.exit(1 if is_the_fault else 2 if status else 0)"""
_CRASHES = "signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL"
_EXPECT_EXCEPTION = """\
try:
    run(compiled=True)
except Exception as error:
    if type(getattr(error, "inner_exception", None) or error).__name__ != "{name}":
        raise
    print(type(error).__name__, error)
    sys.exit(1)"""
_CATCH_EXCEPTION = """\
try:
{call}
except Exception as error:
    if type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
        raise
    return "an error"
"""


@dataclass(frozen=True)
class ShortCase:
    title: str
    """One short sentence."""
    source: str
    """Definitions and further imports, for the top of the script. `torch` is imported already."""
    calls: Sequence[str]
    """The statements of each call. They make its inputs, and assign `output = function(...)`.

    They may use what earlier calls have assigned, enter `torch.no_grad()`, or end with `backward(...)`.
    Calls in a row that read the same become a loop.
    """
    symptom: str = WRONG_VALUES
    """One of `protocol`'s, or the name of an exception. All kinds of wrong result are treated alike.

    With `LOST_EXCEPTION`, eager raises in the last call.
    """
    subject: str = "forward"
    """The expression for what is compiled."""
    compiler: str = "torch.compile({})"
    """The expression that compiles it, such as `torch.compile({}, dynamic=True)`."""
    setup: str = ""
    """Statements that make the state anew for each side. Names that `source` uses become its globals."""
    settings: Sequence[str] = ()
    """Statements such as `torch._inductor.config.fallback_random = True`. They take effect here too."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Those that the script sets before it imports torch."""
    withheld_variables: Sequence[str] = ()
    """The names of those that it must do without, though this process has them."""
    is_exact: bool = False
    """No rounding can occur, so that any difference from eager is a fault."""
    lowest: Any = None
    """The least precise dtype that is computed in, if no variable has it, as under autocast."""
    also_compared: Sequence[str] = ()
    """Further expressions that must be equal on both sides, such as `output.stride()`."""
    runs: int = 1
    """How often the compiled side runs, for a wrong result that comes only sometimes."""
    hang_seconds: int = 120
    """With `HANG`, how long the compiled side may take."""


@dataclass(frozen=True)
class ShortScript:
    text: str
    output: str
    """What it printed while the fault was there."""


def backward(*ends: str) -> str:
    """The statements that run backward from these tensors, with weights that are exact in every dtype."""
    if len(ends) == 1:
        return f"{ends[0]}.backward(torch.randint(1, 9, {ends[0]}.shape).to({ends[0]}))"
    weights = "[torch.randint(1, 9, end.shape).to(end) for end in ends]"
    return f"ends = [{', '.join(ends)}]\ntorch.autograd.backward(ends, {weights})"


def write_short_script(
    case: ShortCase, path: Path, deadline: float, most_lines: int = MOST_LINES
) -> ShortScript | None:
    """Write the script to `path`. None, and no file, if it is too long or does not show the fault.

    `deadline` is in seconds since the epoch. The reason for a None is printed.
    """
    return write_first_short_script([case], path, deadline, most_lines)


def write_first_short_script(
    cases: Iterable[ShortCase], path: Path, deadline: float, most_lines: int = MOST_LINES
) -> ShortScript | None:
    """The same for the first of several forms of one case that fits, and is wrong in this process."""
    for case in cases:
        check = None
        if case.symptom == LOST_EXCEPTION:
            case, check = _catching(case), ShortCheck(len(case.calls), '"no error"', label="the last call")
        # Finding the fault takes a compilation, which is wasted on a script that cannot fit.
        if not _fitted(_text(case, check or ShortCheck(1, "output"), False), most_lines):
            print("no short script: it is too long")
        elif check or case.symptom not in WRONG_RESULTS or (check := _wrong_result(case)):
            break
        else:
            print("no short script: no plain comparison shows the fault")
    else:
        return None
    script = None
    try:
        script = _confirmed(case, check, path, deadline, most_lines)
    finally:
        if script is None:
            path.unlink(missing_ok=True)
    return script


def _confirmed(
    case: ShortCase, check: ShortCheck | None, path: Path, deadline: float, most_lines: int
) -> ShortScript | None:
    not_inherited = [*case.variables, *case.withheld_variables]
    # A kernel that writes outside its buffer may give a wrong result, or may end the process.
    for is_supervised in (True,) if case.symptom in (CRASH, HANG) else (False, True):
        if not (text := _fitted(_text(case, check, is_supervised), most_lines)):
            print("no short script: it is too long")
            return None
        path.write_text(text, encoding="utf-8")
        run = run_script(path, not_inherited, deadline)
        was_killed = run.code is not None and run.code < 0
        if not (was_killed and case.symptom == WRONG_VALUES):
            break
    if run.code != 1 or run_script(path, not_inherited, deadline, TORCHDYNAMO_DISABLE="1").code != 0:
        return None
    return ShortScript(text, run.output)


def _fitted(text: str, most_lines: int) -> str:
    """The text, without its blank lines if need be. Empty if it is too long even so."""
    forms = (text, re.sub(r"\n\n+", "\n", text))
    return next((form for form in forms if form.count("\n") <= most_lines), "")


def _wrong_result(case: ShortCase) -> ShortCheck | None:
    """What a run of the calls in this process shows to be wrong."""
    body = [*_beginning(case), f"function = watched({_function(case)}, {case.subject})"]
    for call in case.calls:
        body += [call, "yield locals()"]
    run = _run_function(body)
    code = "\n".join(["import os, sys", *_imports(case), *case.settings, case.source, run])
    try:
        return first_wrong(code, case.is_exact, case.lowest, case.also_compared)
    except Exception as error:
        print(f"the short script's calls fail: {error!r:.400}")
        return None


def _catching(case: ShortCase) -> ShortCase:
    """The case with the function's last call in a `try`, and without what follows that call."""
    last = case.calls[-1]
    statement = next(node for node in ast.parse(last).body if "'function'" in ast.dump(node))
    lines = last.splitlines()
    call = textwrap.indent("\n".join(lines[statement.lineno - 1 : statement.end_lineno]), "    ")
    caught = "\n".join([*lines[: statement.lineno - 1], _CATCH_EXCEPTION.format(call=call)])
    return replace(case, calls=[*case.calls[:-1], caught])


def _text(case: ShortCase, check: ShortCheck | None, is_supervised: bool) -> str:
    variables = {GRAPH_CACHE_VARIABLE: "0", **case.variables}
    title = " ".join(case.title.replace("\\", "/").replace('"', "'").split())
    head = [
        f'"""{title}\n{_EXIT_CODES}"""',
        "import mmap, os, signal, sys, traceback" if is_supervised else "import os, sys, traceback",
        _TROUBLE_IS_2,
        f"os.environ.update({variables!r})",
    ]
    if is_supervised:
        head.append(_SUPERVISOR.format(signals="signal.SIGALRM," if case.symptom == HANG else _CRASHES))
    body = [*_beginning(case), f"function = {_function(case)}"]
    for call, repeats in groupby(case.calls[: check.calls if check else None]):
        count = len(list(repeats))
        body.append(call if count == 1 else f"for _ in range({count}):\n{textwrap.indent(call, '    ')}")
    if check:
        body.append(f"return {check.expression}")
    parts = [
        "\n".join([*head, *_imports(case)]),
        "\n".join(case.settings),
        case.source,
        _run_function(body),
        "\n".join(_ending(case, check, is_supervised)),
    ]
    return "\n\n".join(part.strip("\n") for part in parts if part.strip()) + "\n"


def _ending(case: ShortCase, check: ShortCheck | None, is_supervised: bool) -> list[str]:
    lines = ["expected = run(compiled=False)" if check else "run(compiled=False)"]
    if is_supervised:
        lines.append("compiling[0] = 1")
    if check:
        comparison = f"actual = run(compiled=True)\n{check.statements}"
        if case.runs > 1:
            comparison = f"for _ in range({case.runs}):\n{textwrap.indent(comparison, '    ')}"
        return [*lines, comparison]
    if case.symptom == HANG:
        lines.append(f"signal.alarm({case.hang_seconds})")
    if case.symptom in (CRASH, HANG):
        return [*lines, "run(compiled=True)"]
    return [*lines, _EXPECT_EXCEPTION.format(name=case.symptom)]


def _imports(case: ShortCase) -> list[str]:
    """The import of torch, and of its private modules that the case names, which it does not load itself."""
    code = "\n".join([*case.settings, case.source, case.setup, case.compiler, *case.calls])
    modules = re.findall(r"\btorch\._(?:dynamo|inductor|functorch)\b(?:\.config\b)?", code)
    return [f"import {', '.join(['torch', *sorted(set(modules))])}"]


def _beginning(case: ShortCase) -> list[str]:
    """The first statements of each side."""
    assigned = {
        node.id
        for node in ast.walk(ast.parse(case.setup))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    shared = sorted(assigned & global_names(case.source))
    return [f"global {', '.join(shared)}" if shared else "", "torch.manual_seed(0)", case.setup]


def _function(case: ShortCase) -> str:
    return f"{case.compiler.replace('{}', case.subject, 1)} if compiled else {case.subject}"


def _run_function(body: Sequence[str]) -> str:
    statements = "\n".join(part.strip("\n") for part in body if part)
    return f"def run(compiled):\n{textwrap.indent(statements, '    ')}"
