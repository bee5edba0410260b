"""Logs of nccl-tests."""

import re
from pathlib import Path

from shardwright.core.collectives import Collective
from shardwright.core.documents import read_text
from shardwright.core.errors import InputError
from shardwright.spec.measurements import CollectiveLog

_RANK = re.compile(r"# {0,9}Rank +(\d{1,9})\b.{0,80}?\bon +(\S{1,255}) +device")
# Size, count, type, the operation and root if any; then time, algorithm and bus bandwidth.
_SAMPLE = re.compile(
    r"(?:^|\s)(\d{1,15})\s+\d+\s+[a-z]+\d*\s+(?:[a-z]+\s+)?(?:-?\d+\s+(?=(?:\S+\s+){7}\S))?"
    r"(\d+(?:\.\d+)?)\s+(\d+\.\d+)\s+(\d+\.\d+)\s"
)
_NAMED = {
    "all_reduce_perf": Collective.ALL_REDUCE,
    "all_gather_perf": Collective.ALL_GATHER,
    "reduce_scatter_perf": Collective.REDUCE_SCATTER,
    "alltoall_perf": Collective.ALL_TO_ALL,
}


def read_nccl_log(path: Path) -> CollectiveLog:
    text = read_text(path).replace("\t", " ").replace("\xa0", " ")
    hosts = dict(_RANK.findall(text))
    rows = [
        [float(word) for word in match.groups()]
        for line in text.splitlines()
        if len(line) < 500 and (match := _SAMPLE.search(line))
    ]
    samples = tuple((int(size), time_us * 1e-6) for size, time_us, _, _ in rows if size and time_us)
    if not samples:
        raise InputError(f"{path}: holds no nccl-tests results; give the whole output of one test")
    named = [collective for name, collective in _NAMED.items() if name in text]
    if len(named) > 1:
        raise InputError(f"{path}: holds several tests; give each in a file of its own")
    # Bus over algorithm bandwidth is (n − 1) / n for n ranks, and twice that for an all-reduce.
    _, _, algorithm, bus = max(rows, key=lambda row: row[2])
    ratio = bus / max(algorithm, 1e-9)
    if not named and (ratio < 0.99 or " sum " not in text):
        raise InputError(
            f"{path}: does not say which test it is; add a line such as all_gather_perf"
        )
    collective = named[0] if named else Collective.ALL_REDUCE
    others = ratio / (2 if collective is Collective.ALL_REDUCE else 1)
    if len(hosts) < 2 and not 0.49 < others < 0.998:
        raise InputError(f"{path}: does not tell its ranks; keep the log's `Using devices` lines")
    if len(hosts) < 2:
        return CollectiveLog(str(path), collective, round(1 / (1 - others)), None, samples)
    return CollectiveLog(str(path), collective, len(hosts), len(set(hosts.values())), samples)
