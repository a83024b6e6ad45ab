"""The compile modes that start from `torch.export`: the exported program, and AOTInductor's package."""

from __future__ import annotations

from typing import Any, Callable, Hashable

import torch

from . import torch_names
from .job import RunningJob

pytree = torch_names.PYTREE.get()


class _Call(torch.nn.Module):  # type: ignore[misc]
    """One way of calling a model, as a module that takes only tensors."""

    def __init__(self, model: Any, forward: Callable[..., Any], inputs: Any) -> None:
        super().__init__()
        self.model = model
        self._forward = forward
        leaves, self._structure = pytree.tree_flatten(inputs)
        self._others = {index: leaf for index, leaf in enumerate(leaves) if not torch.is_tensor(leaf)}

    def forward(self, tensors: tuple[Any, ...]) -> Any:
        leaves = list(tensors)
        for index, other in self._others.items():
            leaves.insert(index, other)
        args, kwargs = pytree.tree_unflatten(leaves, self._structure)
        return self._forward(*args, **kwargs)


class _FlatCall(_Call):
    """A `_Call` that returns a flat list, because a package cannot describe a type such as a named tuple."""

    def __init__(
        self, model: Any, forward: Callable[..., Any], inputs: Any, seen: Callable[[Any], None]
    ) -> None:
        super().__init__(model, forward, inputs)
        self._seen = seen

    def forward(self, tensors: tuple[Any, ...]) -> Any:
        leaves, structure = pytree.tree_flatten(super().forward(tensors))
        self._seen(structure)
        return leaves


class ExportedModel:
    """An exported model, called as a compiled one is. Each new set of input shapes is exported once."""

    def __init__(
        self,
        job: RunningJob,
        model: Any,
        forward: Callable[..., Any],
        package: bool,
        seen: Callable[[Any], None],
    ) -> None:
        """`seen` is given each exported graph."""
        self._job = job
        self._model = model
        self._forward = forward
        self._package = package
        self._seen = seen
        self._programs: dict[Hashable, Callable[..., Any]] = {}
        self.exports = 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves = pytree.tree_leaves((args, kwargs))
        tensors = tuple(filter(torch.is_tensor, leaves))
        key = (*kwargs, *map(_signature, leaves))
        if key not in self._programs:
            self.exports += 1
            build = self._packaged if self._package else self._exported
            self._programs[key] = build((args, kwargs), tensors)
        return self._programs[key](tensors)

    def forget(self) -> None:
        """Drop the programs. A package has its own copy of the weights, and holds a temporary folder."""
        self._programs.clear()

    def _export(self, call: _Call, tensors: tuple[Any, ...], strict: bool) -> Any:
        shapes = tuple(dict.fromkeys(_open_sizes(tensor), torch.export.Dim.AUTO) for tensor in tensors)
        try:
            with self._job.gpu_lock.away():
                program = torch.export.export(
                    call, (tensors,), dynamic_shapes=(shapes,) if any(shapes) else None, strict=strict
                )
        except Exception:
            self._job.report.details.export_refused = True
            raise
        self._seen(program.graph_module)
        return program

    def _exported(self, inputs: Any, tensors: tuple[Any, ...]) -> Any:
        return self._export(_Call(self._model, self._forward, inputs), tensors, strict=True).module()

    def _packaged(self, inputs: Any, tensors: tuple[Any, ...]) -> Callable[..., Any]:
        structures: list[Any] = []
        call = _FlatCall(self._model, self._forward, inputs, lambda structure: structures.append(structure))
        program = self._export(call, tensors, strict=False)
        path = self._job.scratch / f"model-{self.exports}.pt2"
        with self._job.gpu_lock.away():
            torch_names.AOTI_PACKAGE.call(program, package_path=str(path))
        loaded = torch_names.AOTI_LOAD.call(str(path))
        self._job.report.details.package_bytes = path.stat().st_size
        path.unlink()
        # It would otherwise write to buffers of its own, which neither the check nor a second package sees.
        names = set(loaded.get_constant_fqns())
        if buffers := {name: buffer for name, buffer in call.named_buffers() if name in names}:
            loaded.load_constants(buffers, check_full_update=False, user_managed=True)
        return lambda tensors: pytree.tree_unflatten(loaded(tensors), structures[-1])


def _open_sizes(tensor: Any) -> set[int]:
    """The dimensions that `maybe_mark_dynamic` has marked."""
    return set(getattr(tensor, torch_names.OPEN_SIZES_MARK, ()))


def _signature(leaf: Any) -> Hashable:
    if not torch.is_tensor(leaf):
        return repr(leaf)
    is_open = _open_sizes(leaf)
    return leaf.dtype, *(
        None if index in is_open and size > 1 else size for index, size in enumerate(leaf.shape)
    )
