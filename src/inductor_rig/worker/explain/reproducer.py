"""The script that sets `torch.compile` against eager, for a cut of a graph or for the whole model."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping, Sequence

from .. import torch_names
from ..job import load_file
from ..models.files.build import FunctionModel
from ..parameters.protocol import WorkerRecipe
from ..protocol import AOT_INDUCTOR, EXPORT, SNIPPET
from .excerpts import excerpt
from .graph import Graph
from .protocol import CRASH, REPRODUCER_FILE, Evidence, ExplainParameters
from .saved_secrets import without_secrets
from .scripts import Script, ScriptRun
from .settings import Setting
from .short_cases import construction, graph_cases, model_cases
from .short_script import GRAPH_CACHE_VARIABLE, ShortCase, ShortScript, write_first_short_script
from .standalone.compiled import Case
from .standalone.conclusion import WRONG_RESULTS

RUNS = 10
_RUNS_OF_A_MODEL = 2
_PATH = re.compile(r"""["'= ]/[\w.-]+/|://\S+@""")
_EXPORT = """
def exported(model):
    programs = dict()
    def call(*inputs):
        shapes = str([getattr(each, "shape", each) for each in inputs])
        if shapes not in programs:
            program = torch.export.export(model, inputs{})
            programs[shapes] = {}
        return programs[shapes](*inputs)
    return model if os.environ.get("TORCHDYNAMO_DISABLE") == "1" else call"""
_SHORT_EXPORTS = {
    EXPORT: _EXPORT.format(", strict=True", "program.module()"),
    AOT_INDUCTOR: _EXPORT.format(
        "", "torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(program))"
    ),
}


@dataclass(frozen=True)
class Reproducer:
    wanted: ExplainParameters
    recipe: WorkerRecipe
    backend: str
    settings: Sequence[Setting]
    symptom: str
    export_mode: str = ""
    graph_cache: bool = False
    is_steady: bool = True
    """The fault shows in every run."""

    @property
    def may_hit_graph_cache(self) -> bool:
        return self.backend == "inductor" and not self.export_mode

    def for_graph(self, graph: Graph, with_files: bool) -> Script:
        case = f"Case(forward, saved, training={graph.training})"
        script = self._script(_imports_of(graph), graph.source, case, graph.dynamic, RUNS, with_files)
        script.write(graph.calls)
        return script

    def for_model(self, case: Case, dynamic: bool) -> Script:
        subject = f"{_room_for_graphs(case)}\n# The model and its calls are among the saved tensors."
        saved: Any = case.subject
        model = "saved[0]"
        arguments = f"saved[1], {_options_of(case)}"
        try:
            script = self._script([], subject, f"Case({model}, {arguments})", dynamic, _RUNS_OF_A_MODEL, True)
            script.write((saved, case.calls))
        except Exception as error:
            if not self.recipe.path:
                raise
            print(f"the model is built anew, as it cannot be pickled: {error!r}")
            model = f"restored(model.train({case.training}), saved[0])"
            script = self._script([], subject, f"Case({model}, {arguments})", dynamic, _RUNS_OF_A_MODEL, True)
            script.write((dict([*saved.named_parameters(), *saved.named_buffers()]), case.calls))
        return script

    def for_file(self, case: Case, dynamic: bool, device: str, dtype: Any) -> Script:
        """A script that imports the user's file anew for each run, so that each has globals of its own."""
        subject = f"{_room_for_graphs(case)}\n# The model is in SOURCES, near the end of this file."
        # A function leaves its modules in the mode that the file has put them in.
        mode = None if isinstance(case.subject, FunctionModel) else case.subject.training
        model = f"FromFile(lambda: build(import_sources(SOURCES, MODULES)), {mode})"
        code = f"Case({model}.converted({device!r}, {dtype}), saved, {_options_of(case)})"
        script = self._script([], subject, code, dynamic, _RUNS_OF_A_MODEL, True)
        script = replace(script, modules=[*script.modules, "from_file"])
        script.write(case.calls)
        return script

    def confirmed_cut(self, graph: Graph) -> Evidence | None:
        """The evidence from a cut's script. It holds the user's files only if the fault needs them."""
        choices = [False, True] if self._files else [False]
        if ":" in self.backend:
            # The backend itself is in a file.
            choices = [True]
        for with_files in choices:
            cases = self._short_cases_of_graph(graph, with_files)
            if short := self._short(cases):
                return self.evidence(short, graph.source, with_files)
            if run := self.confirmed(self.for_graph(graph, with_files)):
                return self.evidence(run, graph.source, with_files)
        return None

    def confirmed_short_model(
        self, case: Case, options: Mapping[str, Any], conversion: str
    ) -> Evidence | None:
        """The evidence from a short script with the user's own model, compiled with these `options`."""

        def cases() -> Iterator[ShortCase]:
            yield from model_cases(self._short_base(options, case.autocast), self.recipe, case, conversion)

        short = self._short(cases()) if self.recipe.path else None
        return self.evidence(short, "", with_files=True) if short else None

    def _short_cases_of_graph(self, graph: Graph, with_files: bool) -> Iterator[ShortCase]:
        base = self._short_base({"dynamic": True} if graph.dynamic else {}, None)
        base = replace(base, source="\n".join([*_imports_of(graph), base.source]))
        if with_files and ":" not in self.backend:
            # The constructor, too, may change how torch compiles.
            own = excerpt(self.recipe.path, [self.recipe.class_name], with_effects=True)
            setup = f"{own.setup}\n{construction(self.recipe)}"
            base = replace(base, source=f"{own.source}\n\n{base.source}", setup=setup)
        yield from graph_cases(base, graph)

    def _short_base(self, options: Mapping[str, Any], autocast: Any) -> ShortCase:
        """A short case with the backend and the settings, and as yet with nothing to compile."""
        path, _, name = self.backend.rpartition(":")
        source = [f"import {name}" for name in self.wanted.imports if name != "torch"]
        arguments = ["{}", *(f"{key}={value!r}" for key, value in options.items())]
        if path:
            source += excerpt(path, [name])
        if name != "inductor":
            arguments.append(f"backend={name if path else repr(name)}")
        compiler = f"torch.compile({', '.join(arguments)})"
        if self.export_mode:
            source, compiler = [*source, _SHORT_EXPORTS[self.export_mode]], "exported({})"
        # Most variables with a path have nothing to do with the fault, so the script is tried without them.
        portable = {
            name: value for name, value in self.wanted.variables.items() if not _PATH.search(f"={value}")
        }
        return ShortCase(
            self.wanted.title,
            "\n".join(source),
            calls=(),
            symptom=self.symptom,
            compiler=compiler,
            settings=[setting.code for setting in self.settings],
            variables={**portable, GRAPH_CACHE_VARIABLE: str(int(self.graph_cache))},
            withheld_variables=[name for name in self.wanted.variables if name not in portable],
            lowest=autocast,
            runs=1 if self.is_steady else RUNS,
        )

    def _short(self, cases: Iterable[ShortCase]) -> ShortScript | None:
        """The script of the first case that shows the fault. It holds no secret, and no path of this host."""

        def publishable() -> Iterator[ShortCase]:
            for case in cases:
                # CUDA graphs warm up in the first call and record in the second.
                repeats = 3 if torch_names.CUDAGRAPHS.get() and len(case.calls) == 1 else 1
                text = "\n".join([case.source, case.setup, *case.settings, repr(case.variables)])
                if without_secrets(text, self.wanted.secrets) == text and not _PATH.search(text):
                    # The file may make a setting itself.
                    settings = [line for line in case.settings if line.partition("=")[0] not in case.source]
                    yield replace(case, calls=[*case.calls] * repeats, settings=settings)

        # Looking for a wrong result runs the compiled code in this process.
        if self.wanted.isolated and self.symptom in WRONG_RESULTS:
            return None
        try:
            path = Path(self.wanted.folder, REPRODUCER_FILE)
            return write_first_short_script(publishable(), path, self.wanted.deadline)
        except Exception as error:
            print(f"no short script: {error!r:.400}")
            return None

    def confirmed(self, script: Script) -> ScriptRun | None:
        """The script's run, if it fails as it is and passes with the compiler off. If not, it is removed."""
        run = script.run(self.wanted.deadline)
        if run.code == 1 and script.run(self.wanted.deadline, TORCHDYNAMO_DISABLE="1").code == 0:
            return run
        script.remove()
        return None

    def evidence(self, run: ScriptRun | ShortScript, code: str, with_files: bool) -> Evidence:
        hazard = "it is a wrong hit in a graph cache, and goes away without them" if self.graph_cache else ""
        return Evidence(
            has_reproducer=True,
            hazard=hazard,
            code=code,
            script=run.text if isinstance(run, ShortScript) else "",
            backend=self.export_mode or self.backend.rpartition("/")[2],
            settings=[setting.code for setting in self.settings],
            variables=self.wanted.variables,
            carried=list(self._sources()) if with_files else [],
            output=run.output[-8000:],
        )

    def _script(
        self, imports: list[str], subject: str, case: str, dynamic: bool, runs: int, with_files: bool
    ) -> Script:
        imports = [*imports, *(f"import {name}" for name in self.wanted.imports if name != "torch")]
        settings = [
            *(setting.code for setting in self.settings),
            f"{torch_names.GRAPH_CACHE.dotted} = {self.graph_cache}",
            f"{torch_names.COMPILE_THREADS.dotted} = 1",
        ]
        path, _, name = self.backend.rpartition(":")
        backend = f"files[{Path(path).name!r}].{name}" if path else repr(name)
        call = f"torch.compile(function, backend={backend}{', dynamic=True' if dynamic else ''})"
        modules = ["compiled", "conclusion"]
        if with_files and self._script_file:
            modules.append("from_file")
        if self.export_mode:
            modules.append("exported")
            call, runs = f"exported(function, package={self.export_mode == AOT_INDUCTOR})", 1
        compiler = f"def compiler(function):\n    return {call}"
        return Script(
            Path(self.wanted.folder, REPRODUCER_FILE),
            self.wanted.title,
            self.wanted.variables,
            "\n\n\n".join(filter(None, ["\n".join(imports), "\n".join(settings), subject.strip(), compiler])),
            modules,
            f"faults = find_faults({case}, compiler, {runs}, {self.symptom!r})\n"
            f"conclude(faults, {runs}, {self.symptom!r})",
            self._preamble() if with_files and self._files else "",
            crashes=self.symptom == CRASH,
            secrets=self.wanted.secrets,
        )

    @property
    def _files(self) -> list[Path]:
        paths = (self.recipe.path, self.backend.rpartition(":")[0])
        return [Path(path) for path in dict.fromkeys(paths) if path and path.endswith(".py")]

    @property
    def _script_file(self) -> Path | None:
        """The suite file, if it is a script that calls `torch.compile`. Importing it would run that."""
        return Path(self.recipe.path) if self.recipe.form == SNIPPET else None

    def _sources(self) -> dict[str, str]:
        """The user's files, and the neighbours that they have imported."""
        files = {file.name: file for file in self._files}
        for name, module in list(sys.modules.items()):
            stem = name.replace(".", "/")
            for folder in {file.parent for file in self._files}:
                for relative in (f"{stem}.py", f"{stem}/__init__.py"):
                    if getattr(module, "__dict__", {}).get("__file__") == f"{folder}/{relative}":
                        files[relative] = folder / relative
        return {name: path.read_text(encoding="utf-8", errors="replace") for name, path in files.items()}

    def _preamble(self) -> str:
        lines = ["SOURCES = {"]
        for name, text in self._sources().items():
            escaped = text.replace("\\", "\\\\").replace("'''", "\\'\\'\\'")
            lines.append(f"    {name!r}: '''{escaped}\n''',")
        imported = [file for file in self._files if file != self._script_file]
        modules = {file.name: load_file(str(file)).__name__ for file in imported}
        lines += ["}", f"MODULES = {modules!r}", "files = import_sources(SOURCES, MODULES)"]
        if self.recipe.path:
            lines += ["\n", "def build(files):", *(f"    {line}" for line in self._building_code()), "\n"]
            lines += ["# The constructor, too, may change how torch compiles.", "model = build(files)[1]"]
        return "\n".join(lines)

    def _building_code(self) -> list[str]:
        """The body of a function that gives the suite file's module, and the model or function in it."""
        path, name = Path(self.recipe.path), self.recipe.class_name
        if self._script_file:
            return [f"return compiled_in(SOURCES[{path.name!r}], {name!r})"]
        return [f"file = files[{path.name!r}]", f"return file, {construction(self.recipe, 'file.')}"]


def _imports_of(graph: Graph) -> list[str]:
    imports = [f"import {name}" for name in ("math", "operator") if f" {name}." in graph.source]
    if "torch.ops.prims" in graph.source:
        imports.append(f"import {torch_names.INDUCTOR_PRIMS.dotted}")
    return imports


def _room_for_graphs(case: Case) -> str:
    return f"{torch_names.CACHE_SIZE_LIMIT.dotted} = {8 * len(case.calls)}"


def _options_of(case: Case) -> str:
    """The case's options, as keyword arguments of `Case`."""
    options = {name: getattr(case, name) for name in Case._field_defaults}
    return ", ".join(f"{name}={value}" for name, value in options.items() if value or name == "training")
