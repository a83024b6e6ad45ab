"""The host's C++ compiler, which Inductor needs on every device."""

import shlex
import shutil
import subprocess
from collections.abc import Mapping

from inductor_rig.errors import InputError
from inductor_rig.stacks.source.recipes import is_on


def compiler_of(build_variables: Mapping[str, str]) -> dict[str, str]:
    """`build_variables` with CXX naming the compiler that the build will use, whatever it was told."""
    with_clang = is_on(build_variables, "TRITON_BUILD_WITH_CLANG_LLD")
    return {**build_variables, **({"CXX": "clang++"} if with_clang else {})}


def require_compiler(variables: Mapping[str, str]) -> None:
    if compiler_version(variables):
        return
    if chosen := variables.get("CXX"):
        raise InputError(
            f"CXX is {chosen[:200]!r}, which is not a working compiler.", "Correct it, or unset it."
        )
    raise InputError("There is no C++ compiler: g++ is not on PATH.", "Install g++, or set CXX to another.")


def compiler_version(variables: Mapping[str, str]) -> str:
    """The first line of the `--version` of CXX, or else of g++, as Inductor chooses. Empty without one."""
    try:
        name, *arguments = shlex.split(variables.get("CXX") or "g++")
        if (program := shutil.which(name, path=variables.get("PATH"))) is None:
            return ""
        command = [program, *arguments, "--version"]
        answer = subprocess.run(
            command, env={**variables, "LC_ALL": "C"}, capture_output=True, timeout=60, check=True
        )
    except (ValueError, OSError, subprocess.SubprocessError):
        return ""
    return answer.stdout.decode(errors="replace").strip().partition("\n")[0]
