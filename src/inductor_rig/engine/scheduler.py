"""One round of scheduling: whose lease grows, which jobs start, and for which room is reserved.

It reads no clock and starts no process, so that a recorded run can be replayed through it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from inductor_rig.devices.cards import Card
from inductor_rig.devices.leases import Lease
from inductor_rig.engine.capacity import Capacity
from inductor_rig.engine.job_lease import JobLease
from inductor_rig.engine.queue import JobRequest, Queue, QueueEntry
from inductor_rig.suites.launch import EVERYTHING

Placement = tuple[QueueEntry, Card, JobLease]

_SOONEST_END = 1e-3
"""Of a job that has outlasted its estimate."""


@dataclass
class _Reservation:
    """Room for a job that does not fit yet. Others may start only if they will not delay it."""

    card: str
    seconds: float
    """Until the running jobs are expected to have made the room."""
    spare_memory: float
    spare_card_memory: float
    """What will then be left over, of the host's memory and of the card's."""

    def allows(self, lease: JobLease) -> bool:
        return lease.seconds_left <= self.seconds or (
            lease.held.memory <= self.spare_memory
            and (lease.held.card != self.card or lease.compiling <= self.spare_card_memory)
        )

    def make_way_for(self, lease: JobLease) -> None:
        if lease.seconds_left > self.seconds:
            self.spare_memory -= lease.held.memory
            self.spare_card_memory -= lease.compiling if lease.held.card == self.card else 0


class SchedulingRound:
    def __init__(self, capacity: Capacity, running: Sequence[JobLease]) -> None:
        """`running` are this command's jobs, whose leases `capacity` already counts."""
        self._capacity = capacity
        self._running = list(running)
        self._by_card: defaultdict[str, list[JobLease]] = defaultdict(list)
        for lease in running:
            self._by_card[lease.held.card].append(lease)
        self._reservations: dict[QueueEntry, _Reservation] = {}

    def grants(self, cards: Sequence[Card]) -> list[JobLease]:
        """Grow the waiting leases that fit, oldest first.

        The job that grew last can always grow as far again, since the others have only shrunk. So all jobs on
        a card can be waiting only if one asks for more than before. The smallest request then goes ahead:
        at worst it runs out of memory, and is run again alone.
        """
        granted = []
        for card in cards:
            waiting = [each for each in self._on(card) if each.waiting_since is not None]
            for lease in sorted(waiting, key=lambda each: each.waiting_since or 0):
                if lease.shortfall <= max(0, self._capacity.free_memory(card)):
                    granted.append(self._grow(lease))
            waiting = [each for each in waiting if each.waiting_since is not None]
            if waiting and len(waiting) == len(self._on(card)):
                smallest = min(waiting, key=lambda each: each.shortfall)
                if self._capacity.others_wait_for_more(card, smallest.shortfall):
                    granted.append(self._grow(smallest))
                    waiting.remove(smallest)
            self._capacity.note_shortfalls(card, [each.shortfall for each in waiting])
        return granted

    def _grow(self, lease: JobLease) -> JobLease:
        self._capacity.remove(lease.held)
        lease.grant()
        self._capacity.add(lease.held)
        return lease

    def placements(self, queue: Queue, cards_for: Callable[[JobRequest], list[Card]]) -> Iterator[Placement]:
        """Take jobs off the queue while cores are free."""
        while queue and self._capacity.has_turn():
            found = queue.take(lambda entry: self._place(entry, cards_for(entry.request)))
            if not found:
                return
            entry, (card, lease) = found
            self._capacity.add(lease.held)
            self._running.append(lease)
            self._on(card).append(lease)
            for reservation in self._reservations.values():
                reservation.make_way_for(lease)
            yield entry, card, lease

    def _place(self, entry: QueueEntry, cards: Sequence[Card]) -> tuple[Card, JobLease] | None:
        # A job that only waits for others to go back to compiling would get no core from one that ends.
        cores_reserved = sum(not each.seconds for each in self._reservations.values())
        if entry in self._reservations or (cores_reserved and cores_reserved >= self._capacity.free_slots):
            return None
        leases = {card: _first_lease(entry, card) for card in cards}
        allowed = [card for card in cards if self._may_start(leases[card], card)]
        if allowed:
            wanted = leases[allowed[0]].held
            if card := self._capacity.card_for(wanted.memory, wanted.card_memory, allowed):
                return card, leases[card]
        reserved = {each.card for each in self._reservations.values()}
        if options := [self._reserve(leases[card], card) for card in cards if card.id not in reserved]:
            self._reservations[entry] = min(options, key=lambda each: each.seconds)
        return None

    def _may_start(self, lease: JobLease, card: Card) -> bool:
        neighbours = self._on(card)
        return all(each.allows(lease) for each in self._reservations.values()) and (
            not neighbours or self._spare_card_memory(card, neighbours, lease) >= 0
        )

    def _spare_card_memory(self, card: Card, neighbours: Sequence[JobLease], lease: JobLease) -> float:
        """What is left when all of them compile, but for the one that takes most to compute."""
        together = [*neighbours, lease]
        taken = sum(each.compiling for each in together)
        taken += max(each.computing - each.compiling for each in together)
        return self._capacity.free_memory(card) + sum(e.held.card_memory for e in self._on(card)) - taken

    def _reserve(self, lease: JobLease, card: Card) -> _Reservation:
        """At the first moment at which it fits, or else when this command's jobs have all ended."""
        spare_memory = self._capacity.free_host_memory - lease.held.memory
        neighbours, seconds = self._on(card), 0.0
        for ending in sorted(self._running, key=lambda each: each.seconds_left):
            if spare_memory >= 0 and (
                not neighbours or self._spare_card_memory(card, neighbours, lease) >= 0
            ):
                break
            neighbours = [each for each in neighbours if each is not ending]
            spare_memory += ending.held.memory
            seconds = max(ending.seconds_left, _SOONEST_END)
        return _Reservation(card.id, seconds, spare_memory, self._spare_card_memory(card, neighbours, lease))

    def _on(self, card: Card) -> list[JobLease]:
        return self._by_card[card.id]


def _first_lease(entry: QueueEntry, card: Card) -> JobLease:
    estimate, request = entry.estimate, entry.request
    computing = EVERYTHING if request.alone else estimate.card_memory
    compiling = (
        computing if computing >= EVERYTHING else min(computing, estimate.kept_card_memory or computing)
    )
    held = Lease(card.id, EVERYTHING if request.whole_host else estimate.memory, computing)
    return JobLease(held, computing, compiling, estimate.seconds)
