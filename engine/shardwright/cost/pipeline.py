"""Which blocks each stage runs, how many micro-batches it holds, and when the last one ends."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from shardwright.core.arrays import Floats, Ints, Numbers
from shardwright.model.graph import Graph
from shardwright.spec.plan import Recompute, Schedule


@dataclass(frozen=True, eq=False)
class Pipeline:
    graph: Graph
    schedule: Schedule
    recompute: Recompute
    # [stage, chunk, block]: repeats, and those of them that recompute applies to.
    repeats: Floats
    recomputed: Floats

    @property
    def pp(self) -> int:
        return len(self.repeats)

    @property
    def vpp(self) -> int:
        return int(self.repeats.shape[1])

    def settled(self, micro_batches: Numbers) -> Numbers:
        """The count beyond which more micro-batches hold no more memory."""
        if self.schedule == "gpipe":
            return micro_batches
        return np.minimum(micro_batches, self.pp * (3 if self.vpp > 1 else 1))

    def in_flight(self, micro_batches: int) -> Ints:
        """[stage, moment, chunk]: micro-batches held, at every moment that could be the peak."""
        pp, vpp = self.pp, self.vpp
        later = np.arange(pp)[::-1, None]
        if self.schedule == "gpipe":
            warm_up = np.full_like(later, micro_batches)
        else:
            warm_up = (vpp - 1) * pp + 2 * later if vpp > 1 else later
        passes = micro_batches * vpp
        held = np.minimum(warm_up + 1, passes)
        # The mix of chunks changes only where either pass moves on to the next chunk.
        turns = np.arange(vpp) * pp
        backwards = np.concatenate([turns + 0 * held, turns + -held % pp], axis=1)
        backwards = np.minimum(backwards, passes - held)

        def done(count: Ints, chunks: Ints) -> Ints:
            rounds, rest = np.divmod(count[:, :, None], pp * vpp)
            size = np.clip(micro_batches - rounds * pp, 0, pp)
            finished: Ints = rounds * pp + np.clip(rest - chunks * size, 0, size)
            return finished

        chunks = np.arange(vpp)
        return done(backwards + held, chunks) - done(backwards, chunks[::-1])

    def end_s(self, forward_s: Floats, backward_s: Floats, micro_batches: Ints) -> Floats:
        """[stage, plan]: the end of the last backward pass, if that stage sets the pace.

        It waits for the first micro-batch to reach it and the last to leave, does its own work,
        and waits for round trips through later stages as far as its warm-up does not cover them.
        Exact for even stages, and otherwise a lower bound.
        """
        work_s = forward_s + backward_s
        upto_s = np.cumsum(work_s, axis=0)
        if self.schedule == "gpipe":
            slowest_s = forward_s.max(axis=0) + backward_s
            return np.asarray(upto_s[-1] + (micro_batches - 1) * slowest_s)
        after_s = upto_s[-1] - upto_s
        later = np.arange(self.pp)[::-1, None]
        ahead = np.minimum(later, micro_batches - 1)
        first_s = np.maximum(after_s - ahead * forward_s, 0)
        last_s = np.maximum(after_s - ahead * backward_s, 0)
        waits_s = np.where(micro_batches > later + 1, first_s + last_s, np.maximum(first_s, last_s))
        # With fewer micro-batches than stages, chunks cannot fill each other's gaps.
        overlapping = np.where(micro_batches >= self.pp, self.vpp, 1)
        end_s: Floats = (upto_s - work_s + waits_s) / overlapping + micro_batches * work_s
        return end_s


@lru_cache(maxsize=4096)
def pipeline_of(
    graph: Graph,
    pp: int,
    schedule: Schedule,
    recompute: Recompute,
    stage_layers: tuple[int, ...],
    stage_recompute: tuple[int, ...] | None,
) -> Pipeline:
    chunks = len(stage_layers)
    chunk_of = np.repeat(np.arange(chunks), stage_layers)
    repeats, recomputed = np.zeros((2, chunks, len(graph.blocks)))
    places = chunk_of, np.array(graph.layers)
    np.add.at(repeats, places, 1)
    if recompute != "none":
        # A chunk recomputes its first layers, whose activations would be held longest.
        starts = np.cumsum((0, *stage_layers))[chunk_of]
        limits = np.array(stage_recompute or stage_layers)[chunk_of]
        np.add.at(recomputed, places, np.arange(len(chunk_of)) - starts < limits)
    for number, block in enumerate(graph.blocks):
        if block.place != "layers":
            repeats[0 if block.place == "first" else -1, number] = block.repeats

    def by_stage(table: Floats) -> Floats:
        return table.reshape(chunks // pp, pp, -1).swapaxes(0, 1)

    return Pipeline(graph, schedule, recompute, by_stage(repeats), by_stage(recomputed))
