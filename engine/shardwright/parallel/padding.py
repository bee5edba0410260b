"""The vocabulary, padded as the framework pads it so that tp divides it."""

import numpy as np

from shardwright.core.arrays import Ints
from shardwright.spec.job import Job


def padded_vocab(job: Job, tp: Ints) -> Ints:
    if not job.pads_vocab:
        return np.full_like(tp, job.model.vocab)
    multiple = (
        np.full_like(tp, job.mesh_ways("vocab")) if job.mesh else job.framework.vocab_multiple * tp
    )
    return -(-job.model.vocab // multiple) * multiple
