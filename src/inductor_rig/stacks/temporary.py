"""The environments that a search builds for one step, of which a host keeps only the last few."""

from collections.abc import Collection
from contextlib import AbstractContextManager, ExitStack

from inductor_rig.stacks.cleaning import CleanOptions, clean
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.store import COMPILE_CACHES, ENVIRONMENTS, Entry

# A search goes back only to the culprit and its parent, which are mostly among its last steps.
_MOST_KEPT = 3


class OpenEnvironments:
    """A command's environments by name, held until `keep` closes or a temporary one has to make room.

    One that was on the host before is never removed. One that is needed again is built from its wheels.
    """

    def __init__(self, keep: ExitStack) -> None:
        self._keep = keep
        self._lasting: set[str] = set()
        self._temporary: dict[str, tuple[str, ExitStack]] = {}
        """The digest of each, and what holds it. The one that was used last is last."""
        self._built_here: set[str] = set()

    def reuse(self, name: str) -> bool:
        """Whether that environment is still open. If so, it now counts as the last one used."""
        if name in self._temporary:
            self._temporary[name] = self._temporary.pop(name)
        return name in self._temporary or name in self._lasting

    def open(
        self, name: str, opening: AbstractContextManager[Environment], is_temporary: bool
    ) -> Environment:
        if is_temporary:
            self._make_room()
        earlier = {entry.digest for entry in Entry.all(ENVIRONMENTS) if entry.facts()}
        held = self._keep.enter_context(ExitStack())
        environment = held.enter_context(opening)
        digest = environment.record.digest
        if is_temporary and digest not in earlier:
            self._temporary[name] = digest, held
            self._built_here.add(digest)
        else:
            self._lasting.add(name)
        return environment

    def remove_temporary(self, but: Collection[str] = ()) -> None:
        """Once `keep` has closed, remove those that are left, with their caches, `but` for these digests."""
        list(clean(CleanOptions(digests=self._built_here.difference(but))))

    def _make_room(self) -> None:
        while len(self._temporary) >= _MOST_KEPT:
            digest, held = self._temporary.pop(next(iter(self._temporary)))
            held.close()
            # The engine still has its compile cache open.
            self._keep.enter_context(Entry(COMPILE_CACHES, digest).held())
            list(clean(CleanOptions(digests={digest})))
