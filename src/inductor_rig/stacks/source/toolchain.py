"""The host's compilers: the C++ one, which Inductor needs on every device, and those of source builds."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from inductor_rig.devices.vendors import VENDORS
from inductor_rig.programs import ask
from inductor_rig.stacks.source.recipes import is_on
from inductor_rig.stacks.spec.schema import TORCH, TRITON
from inductor_rig.stacks.store import MissingInputError, digest_of

_LLVM_VERSION_FILES = ("include/llvm/Config/llvm-config.h", "include/llvm/Support/VCSRevision.h")


def toolchain_of(name: str, device: str, variables: Mapping[str, str]) -> str:
    """The versions of the tools that may be upgraded in place, for the wheel's key."""
    versions = [compiler_version(compiler_of(variables))]
    if name == TORCH and (program := gpu_compiler(device, variables)):
        versions.append(f"{Path(program).name} {digest_of(_version_text([program], variables))}")
    if name == TRITON and (llvm := variables.get("LLVM_SYSPATH")):
        files = (Path(llvm, file) for file in _LLVM_VERSION_FILES)
        if texts := [file.read_text(errors="replace") for file in files if file.is_file()]:
            versions.append(f"LLVM {digest_of(texts)}")
    return "; ".join(versions)


def gpu_compiler(device: str, variables: Mapping[str, str]) -> str | None:
    """The GPU compiler that torch's build finds: in the toolkit that a variable names, else on PATH."""
    if device not in VENDORS or not (torch := VENDORS[device].torch).compiler:
        return None
    named = (f"{variables[name]}/bin" for name in torch.toolkit_variables if variables.get(name))
    folders = [*named, variables["PATH"], f"{torch.toolkit_folder}/bin"]
    return shutil.which(torch.compiler, path=os.pathsep.join(folders))


def compiler_of(build_variables: Mapping[str, str]) -> dict[str, str]:
    """`build_variables` with CXX naming the compiler that the build will use, whatever it was told."""
    with_clang = is_on(build_variables, "TRITON_BUILD_WITH_CLANG_LLD")
    return {**build_variables, **({"CXX": "clang++"} if with_clang else {})}


def require_compiler(variables: Mapping[str, str]) -> None:
    if compiler_version(variables):
        return
    if chosen := variables.get("CXX"):
        raise MissingInputError(
            f"CXX is {chosen[:200]!r}, which is not a working compiler.", "Correct it, or unset it."
        )
    raise MissingInputError(
        "There is no C++ compiler: g++ is not on PATH.", "Install g++, or set CXX to another."
    )


def compiler_version(variables: Mapping[str, str]) -> str:
    """The first line of the `--version` of CXX, or else of g++, as Inductor chooses. Empty without one."""
    try:
        name, *arguments = shlex.split(variables.get("CXX") or "g++")
    except ValueError:
        return ""
    program = shutil.which(name, path=variables.get("PATH"))
    return _version_text([program, *arguments], variables).partition("\n")[0] if program else ""


def _version_text(command: Sequence[str], variables: Mapping[str, str]) -> str:
    reply = ask([*command, "--version"], {**variables, "LC_ALL": "C"})
    return reply.text.strip() if reply.ok else ""
