"""A stand-alone script that reports what an interpreter has installed, and whether that works.

`inventory` prints package metadata. `check FILE` answers the request in FILE by rewriting it, before
each step too, so that the component is known even when importing it ends the process.
"""

from __future__ import annotations

import sys

if __name__ == "__main__":
    # The worker's other modules must not stand in for the stack's.
    del sys.path[0]

import gc
import hashlib
import importlib
import importlib.util
import json
import re
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

RECORDED = {
    **{name: name for name in ("torch", "transformers", "timm", "torchvision", "numpy")},
    "intel-extension-for-pytorch": "ipex",
    "dpcpp-cpp-rt": "oneapi",
    "intel-sycl-rt": "oneapi",
}
REBUILD = "If it is a built stack, `invoke clean --stack NAME` has it built anew."


class Problem(Exception):
    """A fault of the stack. Its arguments are what is wrong, and the remedy."""


def text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def installed() -> Iterator[tuple[str, str, Path]]:
    """Name, version and metadata folder, in the order of imports. importlib.metadata takes far longer."""
    seen = set()
    for folder in filter(Path.is_dir, map(Path, sys.path)):
        for info in sorted(folder.glob("*.*-info")):
            name, _, version = info.stem.partition("-")
            if info.suffix == ".egg-info":
                stated = re.search(r"(?m)^Version: (\S+)", text_of(info / "PKG-INFO"))
                version = stated[1] if stated else version
            name = re.sub(r"[-_.]+", "-", name).lower()
            if name not in seen:
                seen.add(name)
                yield name, version or "unknown", info


def inventory() -> dict[str, Any]:
    distributions, versions, providers = {}, {"python": sys.version.split()[0]}, []
    for name, version, info in installed():
        record = text_of(info / "RECORD")
        # Scripts and installers' notes hold this host's paths.
        files = [
            line for line in record.splitlines() if ",sha" in line and line[0] != "." and "-info/" not in line
        ]
        distributions[name] = f"{version} {digest(''.join(sorted(files)))}"
        if name in RECORDED:
            versions[RECORDED[name]] = version
        if "\ntriton/__init__.py," in "\n" + record:
            providers.append(name)
            versions["triton"] = version
    torch = importlib.util.find_spec("torch")
    origin = torch.origin if torch else None
    return {
        "python": sys.version,
        "executable": sys.executable,
        "distributions": distributions,
        "versions": versions,
        "triton_providers": providers,
        "torch_source": digest(text_of(Path(origin).with_name("version.py"))) if origin else "",
        "torch_compiled": bool(origin and Path(importlib.util.cache_from_source(origin)).exists()),
    }


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class StackCheck:
    def __init__(self, exchange: Path) -> None:
        self.exchange = exchange
        self.request = json.loads(exchange.read_text())["request"]
        self.seen = inventory()
        self.answer: dict[str, Any] = {"versions": self.seen["versions"], "commits": {}}

    def report(self, **fields: Any) -> None:
        self.answer.update(fields)
        self.exchange.write_text(json.dumps(self.answer))

    def run(self) -> None:
        self.unchanged()
        self.one_triton()
        if self.request.get("sycl"):
            self.sycl()
        torch = self.torch() if self.seen["torch_source"] else None
        for module in self.request["imports"]:
            self.report(component="ipex")
            self.commit("ipex", getattr(importlib.import_module(module), "__ipex_gitrev__", ""))
        self.triton()
        if self.request.get("thorough"):
            for module in sorted(self.seen["distributions"].keys() & {"torchvision", "torchaudio"}):
                self.report(
                    component=module,
                    remedy=f"It must be built for this very torch: add [components.{module}].",
                )
                importlib.import_module(module)
            self.report(remedy="")
        if torch:
            self.built_for_device(torch)
        if self.request.get("compute") and (torch or self.request["device"] != "cpu"):
            self.compute(torch or importlib.import_module("torch"))
        self.report(done=True)

    def commit(self, component: str, commit: object) -> None:
        if isinstance(commit, str) and re.fullmatch(r"[0-9a-f]{7,40}", commit):
            self.answer["commits"][component] = commit

    def unchanged(self) -> None:
        expected, found = self.request["expected"], self.seen["distributions"]
        if not expected:
            return
        for name in sorted({*expected, *found}):
            if expected.get(name) != found.get(name):
                self.report(component=name)
                was, now = (side.get(name, "absent").split()[0] for side in (expected, found))
                raise Problem(f"it was {was} and has been replaced by {now}.", REBUILD)

    def one_triton(self) -> None:
        self.report(component="triton")
        providers = self.seen["triton_providers"]
        if len(providers) > 1:
            raise Problem(
                f"{' and '.join(providers)} have overwritten each other's files.",
                "Remove them all and install one. In a stack file, a [components.triton] table does that.",
            )
        if self.request["needs_triton"] and not importlib.util.find_spec("triton"):
            raise Problem(
                "nothing provides it.", 'In a stack file, add [components.triton] with commit = "pinned".'
            )

    def triton(self) -> None:
        self.report(component="triton")
        if importlib.util.find_spec("triton"):
            triton = importlib.import_module("triton")
            version = self.answer["versions"].setdefault("triton", getattr(triton, "__version__", "unknown"))
            self.commit("triton", re.split(r"[+.](?:git)?", version)[-1] if "+" in version else "")

    def sycl(self) -> None:
        import ctypes

        self.report(component="oneapi")
        libraries = sorted(Path(sys.prefix, "lib").glob("libsycl.so.[0-9]"))
        libraries = libraries or sorted(Path(sys.prefix, "lib").glob("libsycl.so.*[0-9]"))
        if not libraries:
            raise Problem("its pip runtime has no libsycl.", "Check oneapi.version.")
        ctypes.CDLL(str(libraries[0]))

    def torch(self) -> Any:
        self.report(component="torch")
        torch = importlib.import_module("torch")
        build = getattr(torch, "version", None)
        self.answer["versions"]["torch"] = str(getattr(torch, "__version__", "unknown"))
        for attribute in self.request["version_attributes"].values():
            if getattr(build, attribute, None):
                self.answer["versions"][attribute] = str(getattr(build, attribute))
        self.commit("torch", getattr(build, "git_version", ""))
        return torch

    def built_for_device(self, torch: Any) -> None:
        self.report(component="torch")
        device, versions = self.request["device"], self.answer["versions"]
        if device == "cpu":
            return
        if attribute := self.request["version_attributes"][device]:
            built = attribute in versions
        else:
            # An extension such as IPEX may bring the support instead, and be built after this torch.
            backend = getattr(torch, self.request["torch_device"], None)
            built = bool(self.request["imports"]) or getattr(backend, "_is_compiled", lambda: True)()
        if not built:
            raise Problem(
                f"{versions['torch']} is not a build for {device}.", "Use one that is, or another device."
            )

    def compute(self, torch: Any) -> None:
        self.report(component="device")
        device = self.request["torch_device"]
        if device != "cpu":
            backend = getattr(torch, device)
            if not backend.is_available():
                raise Problem(
                    f"torch finds no {self.request['device']} device.", "`invoke doctor` checks the driver."
                )
            if driver := getattr(backend.get_device_properties(0), "driver_version", None):
                self.answer["versions"]["driver"] = str(driver)
        matrix = torch.arange(4.0, device=device).reshape(2, 2)
        if (product := (matrix @ matrix).tolist()) != [[2.0, 3.0], [6.0, 11.0]]:
            raise Problem(
                f"it computed {product} for a small product of matrices.", "Check the GPU and its driver."
            )


def check(exchange: Path) -> int:
    import traceback

    stack_check = StackCheck(exchange)
    try:
        stack_check.run()
    except Problem as problem:
        stack_check.report(problem=problem.args[0], remedy=problem.args[1])
        return 1
    except Exception as error:
        traceback.print_exc()
        stack_check.report(problem=f"{type(error).__name__}: {error}"[:500])
        return 1
    return 0


if __name__ == "__main__":
    if sys.argv[1] == "check":
        # Collections, and above all the one at exit, would add a quarter to the import of torch.
        gc.disable()
        code = check(Path(sys.argv[2]))
        gc.freeze()
        sys.exit(code)
    print("\n" + json.dumps(inventory()))
