"""Copying and converting all that a model and its inputs hold, with overlaps in memory kept."""

from __future__ import annotations

import copy
import functools
import logging
import types
import weakref
from collections import Counter, deque
from typing import Any, Callable, Collection, Iterable, Iterator

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from .tensors import attributes, inner_tensors, is_float8

_NOT_STATE = (str, bytes, int, float, type(None), types.ModuleType, logging.Logger)
_CODE = (type, types.FunctionType)
_METHODS = (types.MethodType, types.BuiltinMethodType)
_CONTAINERS = (list, tuple, set, frozenset, deque)
_HOOKS = {
    "_backward_hooks": "register_hook",
    "_post_accumulate_grad_hooks": "register_post_accumulate_grad_hook",
}
"""Where a tensor keeps each kind of hook, and the method that adds one."""


def reachable(root: Any, with_code: bool = False) -> Iterator[Any]:
    """Each tensor, container and other object that `root` holds, once.

    `with_code` adds the functions and classes, but not what they hold in turn.
    """
    seen, waiting = set(), [root]
    while waiting:
        value = waiting.pop()
        if isinstance(value, _NOT_STATE) or id(value) in seen or torch.nn.parameter.is_lazy(value):
            continue
        seen.add(id(value))
        if not isinstance(value, _CODE):
            yield value
            waiting += _held_by(value)
        elif with_code:
            yield value


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor):
        hooks = [hook for kind in _HOOKS for hook in _hooks_of(value, kind)]
        return [gradient_of(value), *inner_tensors(value).values(), *hooks]
    if isinstance(value, _METHODS):
        return [value.__self__, getattr(value, "__func__", None)]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    held = list(dict.values(value)) if isinstance(value, dict) else []
    if isinstance(value, _CONTAINERS):
        held += value
    if type(value).__module__ not in ("builtins", "collections"):
        held += attributes(value).values()
    return held


def _hooks_of(tensor: Any, kind: str) -> list[Any]:
    return list((getattr(tensor, kind, None) or {}).values())


def gradient_of(tensor: Any) -> Any:
    return tensor.grad if tensor.is_leaf else None


def tensors_in(root: Any) -> list[Any]:
    return [part for part in reachable(root) if isinstance(part, torch.Tensor)]


def _owners_in(root: Any) -> list[Any]:
    return [part for part in reachable(root) if not isinstance(part, torch.Tensor)]


def has_plain_storage(tensor: Any) -> bool:
    is_special = tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg()
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and not is_special
    )


def whole_storage(tensor: Any, dtype: Any) -> Any:
    return torch.empty(0, dtype=dtype, device=tensor.device).set_(tensor.untyped_storage())


def storage_key(tensor: Any) -> Any:
    return StorageWeakRef(tensor.untyped_storage()) if has_plain_storage(tensor) else id(tensor)


class TensorCopier:
    """Copies whole storages, so that tensors keep their strides and those that overlapped still do."""

    def __init__(
        self,
        root: Any,
        dtype: Callable[[Any], Any] | None = None,
        device: str | None = None,
        scale: float = 1,
        dequantizes: bool = False,
    ) -> None:
        """For the tensors in `root`. `dtype` maps each floating-point type, and `scale` such values.

        A complex type stays unless `dtype` maps it to another complex one.
        With `dequantizes`, a quantized weight of a tensor subclass becomes a plain tensor of its values.
        """
        self.tensors = tensors_in(root)
        self._dtype, self._device, self._scale, self._dequantizes = dtype, device, scale, dequantizes
        self._users = Counter(map(storage_key, self.tensors))
        self._storages: dict[Any, Any] = {}
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._changes: dict[Any, Any] = {}

    def _dtype_for(self, tensor: Any) -> Any:
        if self._dtype and tensor.is_floating_point() and not is_float8(tensor):
            return self._dtype(tensor.dtype)
        if self._dtype and tensor.is_complex() and self._dtype(tensor.dtype).is_complex:
            return self._dtype(tensor.dtype)
        return tensor.dtype

    def converted(self, tensor: Any) -> Any:
        """The tensor itself if it is a leaf with the right type and device already, or else its copy."""
        is_right = self._device in (None, tensor.device.type) and tensor.dtype == self._dtype_for(tensor)
        # A view cannot be taken out of autograd again once a step has written to it.
        is_lone_view = tensor._base is not None and self._users[storage_key(tensor)] == 1
        return tensor if is_right and tensor.is_leaf and not is_lone_view else self(tensor)

    def __call__(self, tensor: Any) -> Any:
        if id(tensor) not in self._copies:
            new = self._values(tensor)
            if isinstance(tensor, torch.nn.Parameter):
                new = torch.nn.Parameter(new, tensor.requires_grad)
            if new.is_leaf:
                new.requires_grad_(tensor.requires_grad)
            if type(new) is type(tensor):
                # Dynamo's marks, such as that of a static address, are attributes.
                vars(new).update({**vars(tensor), **vars(new)})
            self._changes.update({tensor.dtype: new.dtype, tensor.device: new.device})
            self._copies[id(tensor)] = (tensor, new)
            if gradient_of(tensor) is not None:
                new.grad = self(tensor.grad)
        return self._copies[id(tensor)][1]

    def _special_values(self, tensor: Any, dtype: Any) -> Any:
        """The values of a tensor whose storage cannot be copied as a whole."""
        values, device = tensor.detach(), self._device or tensor.device
        if not inner_tensors(tensor):
            return values.to(device, dtype, copy=True)
        if self._dequantizes and _is_quantized_weight(tensor):
            return values.dequantize().to(device, dtype, copy=True)
        # A subclass may answer `to` with its very inner tensors, even when it is asked for a copy.
        if (dtype, torch.device(device).type) != (tensor.dtype, tensor.device.type):
            values = values.to(device=device, dtype=dtype)
        return values.clone()

    def _values(self, tensor: Any) -> Any:
        dtype = self._dtype_for(tensor)
        if not has_plain_storage(tensor):
            return self._special_values(tensor, dtype)
        place = (tensor.shape, tensor.stride(), tensor.storage_offset())
        storage, base = storage_key(tensor), tensor._base
        if isinstance(base, torch.nn.Parameter) and tensor.grad_fn and self._users[storage] > 1:
            # A weight that is tied to another by a view passes its gradient on to it.
            with torch.enable_grad():
                return self(base).as_strided(*place)
        # Autograd and the compiler treat the views of one tensor apart from other tensors on one storage.
        is_shared_view = self._users[storage] > 1 and base is not None and base.dtype == tensor.dtype
        if is_shared_view and not (base.requires_grad or tensor.requires_grad):
            return self(base).as_strided(*place)
        is_scaled = self._scale != 1 and tensor.is_floating_point() and not is_float8(tensor)
        old, new = (tensor.dtype, dtype) if is_scaled or dtype != tensor.dtype else (torch.uint8, torch.uint8)
        if (storage, old) not in self._storages:
            whole = whole_storage(tensor, old).to(self._device or tensor.device, new, copy=True)
            self._storages[storage, old] = whole.mul_(self._scale) if is_scaled else whole
        whole = self._storages[storage, old]
        return whole.new_empty(0, dtype=dtype).set_(whole.untyped_storage(), place[2], *place[:2])

    def update_labels(self, root: Any) -> None:
        """Correct the dtype and the device that an object such as a KV cache has noted for its tensors."""
        for owner in _owners_in(root):
            held = attributes(owner)
            tensors = list(filter(torch.is_tensor, held.values()))
            now = {tensor.dtype for tensor in tensors} | {tensor.device for tensor in tensors}
            for name, value in held.items():
                is_label = isinstance(value, (torch.dtype, torch.device))
                if is_label and value not in now and self._changes.get(value) in now:
                    object.__setattr__(owner, name, self._changes[value])


def _is_quantized_weight(tensor: Any) -> bool:
    defines_values = type(tensor).dequantize is not torch.Tensor.dequantize
    return defines_values and not tensor.requires_grad


def deep_copy(root: Any, copier: TensorCopier, known: Iterable[tuple[Any, Any]] = ()) -> Any:
    """A copy of `root`, with the parts that `copy.deepcopy` would lose or leave tied to the original.

    `known` pairs an object with what stands for it in the copy.
    """
    memo = {id(old): new for old, new in known}
    parts = [part for part in reachable(root) if id(part) not in memo]
    tensors = [part for part in parts if isinstance(part, torch.Tensor)]
    optimizers = [part for part in parts if isinstance(part, torch.optim.Optimizer)]
    memo.update({id(tensor): copier(tensor) for tensor in tensors})
    memo.update({id(part): part for part in parts if _cannot_be_copied(part)})
    # An optimizer's own way to be copied drops its hooks, and the attributes that a subclass adds.
    memo.update({id(optimizer): object.__new__(type(optimizer)) for optimizer in optimizers})
    for part in parts:
        if isinstance(part, types.BuiltinMethodType) and isinstance(part.__self__, (*_CONTAINERS, dict)):
            memo[id(part)] = getattr(copy.deepcopy(part.__self__, memo), part.__name__)
        elif isinstance(part, weakref.ref) and id(part()) in memo:
            memo[id(part)] = weakref.ref(memo[id(part())])
    new_root = copy.deepcopy(root, memo)
    for optimizer in optimizers:
        vars(memo[id(optimizer)]).update(copy.deepcopy(vars(optimizer), memo))
    for part in parts:
        if isinstance(part, dict) and id(part) in memo:
            _rekey(memo[id(part)], memo)
    for tensor in tensors:
        for kind, register in _HOOKS.items():
            for hook in _hooks_of(tensor, kind):
                getattr(memo[id(tensor)], register)(copy.deepcopy(hook, memo))
    return new_root


def _rekey(table: dict[Any, Any], memo: dict[int, Any]) -> None:
    """Change each key that is an object's `id`, as in a hand-written optimizer, to that of its copy."""
    new_ids = {key: id(memo[key]) for key in table if type(key) is int and key in memo}
    if new_ids:
        items = list(table.items())
        table.clear()
        table.update({new_ids.get(key, key): value for key, value in items})


def _cannot_be_copied(value: Any) -> bool:
    """Whether it is a lock or an open file, for example, which the copy then shares."""
    if isinstance(value, (torch.Tensor, torch.nn.Module, dict, weakref.ref, *_CONTAINERS, *_METHODS)):
        return False
    try:
        if not hasattr(value, "__deepcopy__"):
            copy.copy(value)
    except TypeError:
        return True
    return False


def replace_tensors(root: Any, change: Callable[[Any], Any]) -> Any:
    """Put `change(tensor)` in the place of each tensor. Returns the root, which is new if it is a tuple."""

    def changed(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value if torch.nn.parameter.is_lazy(value) else change(value)
        if not isinstance(value, tuple):
            return value
        parts = [changed(part) for part in value]
        if are_same(parts, value):
            return value
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)

    for owner in _owners_in(root):
        items: Iterable[tuple[Any, Any]] = ()
        if isinstance(owner, dict):
            items = owner.items()
        elif isinstance(owner, (list, deque)):
            items = enumerate(owner)
        for key, old in list(items):
            if (new := changed(old)) is not old:
                owner[key] = new
        for name, old in attributes(owner).items():
            if (new := changed(old)) is not old:
                object.__setattr__(owner, name, new)
    return changed(root)


def are_same(these: Collection[Any], those: Collection[Any]) -> bool:
    return len(these) == len(those) and all(this is that for this, that in zip(these, those))
