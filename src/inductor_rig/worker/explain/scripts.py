"""Assembling a standalone script from the modules in `standalone/`, and running it."""

from __future__ import annotations

import base64
import io
import os
import sys
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Collection, Mapping, Sequence

import torch

from .. import torch_names
from .inlining import InlinedCode
from .saved_secrets import overwrite_secrets, without_secrets
from .script_output import run_to_exit

_STANDALONE = Path(__file__).with_name("standalone")
_LARGEST_INLINE = 2 << 20
_USAGE = (
    "Run it with `python {name}`. It exits 1 while the fault is there, 0 once it is gone,\n"
    "and 2 on any other trouble. Add --in-process to debug it."
)


@dataclass(frozen=True)
class ScriptRun:
    code: int | None
    """None if it ran out of time."""
    output: str


@dataclass(frozen=True)
class Script:
    path: Path
    title: str
    variables: Mapping[str, str]
    subject: str
    """The code that shows the fault. It comes first."""
    modules: Sequence[str]
    """The files of `standalone/` that check it. What they import from the worker comes with them."""
    ending: str
    """The statements that start the check, with the saved tensors in `saved`."""
    preamble: str = ""
    """What has to happen before they can be loaded."""
    crashes: bool = False
    secrets: Sequence[str] = ()
    """The texts that it must not hold."""

    def write(self, saved: Any) -> None:
        code = InlinedCode()
        supervising = code.add([_STANDALONE / "supervise.py"])
        checking = code.add(_STANDALONE / f"{module}.py" for module in ("payload", *self.modules))
        imports = code.import_lines()
        arguments = [repr(dict(self.variables))]
        if self.crashes:
            arguments.append("crash_is_the_fault=True")
        title = self.title.replace("\\", "/").replace('"', "'")
        parts = [
            f'"""{title}\n\n{_USAGE.format(name=self.path.name)}\n"""\n\nfrom __future__ import annotations',
            "\n".join(line for line in imports if "torch" not in line),
            supervising,
            f"supervise({', '.join(arguments)})",
            "\n".join(line for line in imports if "torch" in line),
            without_secrets(self.subject, self.secrets),
            "# The rest of this file only checks the code above.\n\n" + checking,
            f'TENSORS = """{self._stored(saved)}"""',
            without_secrets(self.preamble, self.secrets),
            f'saved = load_tensors(TENSORS, Path(__file__).with_suffix(".pt"))\n{self.ending}',
        ]
        self.path.write_text(
            "\n\n\n".join(part.strip("\n") for part in parts if part) + "\n", encoding="utf-8"
        )

    @property
    def tensor_file(self) -> Path:
        return self.path.with_suffix(".pt")

    def _stored(self, saved: Any) -> str:
        """The text that holds `saved`, or none if it went to a file."""
        buffer = io.BytesIO()
        torch.save(saved, buffer)
        overwrite_secrets(buffer.getbuffer(), self.secrets)
        self.tensor_file.unlink(missing_ok=True)
        if buffer.tell() > _LARGEST_INLINE:
            self.tensor_file.write_bytes(buffer.getbuffer())
            return ""
        return "\n" + base64.encodebytes(zlib.compress(buffer.getvalue())).decode()

    def run(self, deadline: float, *arguments: str, **variables: str) -> ScriptRun:
        return run_script(self.path, self.variables, deadline, *arguments, **variables)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        self.tensor_file.unlink(missing_ok=True)


def run_script(
    path: Path, own_variables: Collection[str], deadline: float, *arguments: str, **variables: str
) -> ScriptRun:
    """Run a script in another folder, and without the variables that it has to set for itself."""
    inherited = {name: value for name, value in os.environ.items() if name not in own_variables}
    command = [sys.executable, str(path.absolute()), *arguments]
    seconds = max(deadline - time.time(), 1)
    code, output, errors = run_to_exit(command, {**inherited, **_shortcuts(), **variables}, seconds)
    if code is None:
        return ScriptRun(None, "")
    print(f"{path.name} {variables or ''} exits {code}\n{errors}\n{output}")
    return ScriptRun(code, output)


def _shortcuts() -> dict[str, str]:
    """To save time: the fork server has made Inductor's trial builds and precompiled headers."""
    headers = torch_names.HEADER_FOLDER.find()
    return {"TORCHINDUCTOR_VEC_ISA_OK": "1", **({"TMPDIR": str(Path(headers).parents[1])} if headers else {})}
