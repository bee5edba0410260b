"""The search for one method: its fastest way, its largest micro-batch and its longest sequence.

Memory grows with the sequence and falls with each saver. So where a setup fails, neither a longer
sequence is tried, nor a setup that it covers.
"""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property

from shardwright.core.factors import divisors
from shardwright.core.progress import Progress
from shardwright.planning.fit.pricing import Priced, priced
from shardwright.planning.fit.setups import Method, Setup, setups_of
from shardwright.spec.job import Job

SHORTEST_SEQ = 256
# For a model that does not say how long a sequence it was made for.
LONGEST_SEQ = 2**20
LARGEST_MICRO_BATCH = 1024

_STEPS_PER_DOUBLING = 16
_WORTH_OFFLOAD = 1.25


def round_sizes(least: int, most: int) -> tuple[int, ...]:
    """From one to the other, in steps of 3% to 6%: 1,024, 1,088, 1,152 and so on."""
    sizes = [min(least, most)]
    while (size := sizes[-1]) < most:
        step = max((1 << size.bit_length() - 1) // _STEPS_PER_DOUBLING, 1)
        sizes.append(min(size + step, most))
    return tuple(sizes)


def best_of(ways: Iterable[Priced]) -> Priced | None:
    """The fastest that fits, and of the last resort only if no other does."""
    roomy = [way for way in ways if way.fits_device and way.fits_host]
    roomy.sort(key=lambda way: (way.setup.last_resort, -way.merit))
    return next((way for way in roomy if way.runs), None)


class MethodSearch:
    def __init__(self, job: Job, method: Method, progress: Progress) -> None:
        self.job, self.method, self._progress = job, method, progress
        self.setups = setups_of(job, method)
        self.lengths = round_sizes(SHORTEST_SEQ, job.model.longest_seq or LONGEST_SEQ)
        share = max(round(job.training.global_batch / job.cluster.devices), 1)
        # The micro-batches that keep the job's batch.
        self._dividing = tuple(size for size in divisors(share) if size <= LARGEST_MICRO_BATCH)
        self._sizes = tuple(sorted({*round_sizes(1, LARGEST_MICRO_BATCH), *self._dividing}))
        self._known: dict[tuple[Setup, int, tuple[int, ...]], list[Priced]] = {}
        # The shortest length at which each has been seen to overflow a device.
        self._overflows_at: dict[Setup, int] = {}

    def ways(self, setup: Setup, seq: int, micro_batches: tuple[int, ...] = (1,)) -> list[Priced]:
        """`micro_batches` start at 1. Where none can fit a device, the list may be empty."""
        key = setup, seq, micro_batches
        if key not in self._known:
            failed = (other for other, length in self._overflows_at.items() if length <= seq)
            if any(other is setup or other.covers(setup) for other in failed):
                return []
            self._progress.check()
            self._known[key] = priced(setup, seq, micro_batches)
            if not any(way.fits_device and way.runs for way in self._known[key]):
                self._overflows_at[setup] = seq
        return self._known[key]

    def _allowed(self, offloads: bool) -> list[Setup]:
        return [setup for setup in self.setups if offloads or not setup.offloads]

    def best_at(
        self, seq: int, micro_batches: tuple[int, ...] = (1,), offloads: bool = True
    ) -> Priced | None:
        for last_resort in (False, True):
            setups = (s for s in self._allowed(offloads) if s.last_resort == last_resort)
            if best := best_of(way for s in setups for way in self.ways(s, seq, micro_batches)):
                return best
        return None

    def fastest(self, offloads: bool = True) -> Priced | None:
        """At the job's sequence and batch."""
        seq = self.job.training.seq
        return self.best_at(seq, self._dividing, offloads) if seq <= self.lengths[-1] else None

    def much_faster_with_offload(self, way: Priced) -> Priced | None:
        """Under FSDP, the larger micro-batch that offload makes room for saves weights' gathers."""
        if way.setup.last_resort or way.zero != 3:
            return None
        setups = (s for s in self.setups if s.offloads and not s.alters_numerics)
        best = best_of(each for s in setups for each in self.ways(s, way.seq, self._dividing))
        return best if best and best.tokens_per_s >= _WORTH_OFFLOAD * way.tokens_per_s else None

    def fits(self, offloads: bool) -> bool:
        """Whether the job's sequence does, which takes less to tell than how fast."""
        setups = self._allowed(offloads)
        ways = (way for s in setups for way in self.ways(s, self.job.training.seq, self._dividing))
        return any(way.fits for way in ways)

    @cached_property
    def roomiest(self) -> dict[Setup, list[Priced]]:
        return self._roomiest_of(self.setups)

    def _roomiest_of(self, setups: Iterable[Setup]) -> dict[Setup, list[Priced]]:
        """The setups that no other outdoes, each with every way at about the job's sequence."""
        seq, found = min(self.job.training.seq, self.lengths[-1]), {}
        # One that the host holds back does not stand for those with fewer savers.
        unhindered: list[Setup] = []
        for setup in setups:
            if not any(other.covers(setup) for other in unhindered):
                found[setup] = ways = self.ways(setup, seq, self._sizes)
                relevant = (way for way in ways if way.fits_device or way.micro_batch == 1)
                if ways and all(way.fits_host or not way.runs for way in relevant):
                    unhindered.append(setup)
        return found

    def widest(self) -> Priced | None:
        """At the job's sequence."""
        ways = [way for ways in self.roomiest.values() for way in ways]
        ways.sort(key=lambda way: (-way.micro_batch, -way.merit))
        best = next((way for way in ways if way.fits), None)
        if best is None or best.seq != self.job.training.seq:
            return None
        if best.micro_batch < self._sizes[-1]:
            return best
        # Memory is not the limit, so fewer savers may do.
        ways = [way for s in self.setups for way in self.ways(s, best.seq, (1, best.micro_batch))]
        return best_of(way for way in ways if way.micro_batch == best.micro_batch)

    def longest(self, offloads: bool = True) -> Priced | None:
        roomiest = self.roomiest if offloads else self._roomiest_of(self._allowed(offloads))
        # The tokens of its largest micro-batch tell roughly how long a setup's sequence can be.
        tokens = {
            setup: max((way.micro_batch * way.seq for way in ways if way.fits), default=0)
            for setup, ways in roomiest.items()
        }
        last = -1
        for setup in sorted(tokens, key=lambda setup: -tokens[setup]):
            if last + 1 < len(self.lengths) and (last < 0 or self._fits(setup, last)):
                guess = bisect_right(self.lengths, tokens[setup]) - 1
                last = self._last_fitting(setup, last, guess)
        return None if last < 0 else self.best_at(self.lengths[last], offloads=offloads)

    def _fits(self, setup: Setup, index: int) -> bool:
        return any(way.fits for way in self.ways(setup, self.lengths[index]))

    def _last_fitting(self, setup: Setup, low: int, guess: int) -> int:
        """The index of its longest length, from `low` on: in growing steps, and then by halves."""
        high, step = len(self.lengths), 1
        index = max(guess, low + 1)
        while high - low > 1:
            if not low < index < high:
                index = (low + high) // 2
            if self._fits(setup, index):
                low, index = index, index + step
            else:
                high, index = index, index - step
            step *= 2
        return low
