"""A job as it is gathered: what the user set wins, and what cannot be found is asked for."""

from collections.abc import Callable, Mapping
from math import gcd
from pathlib import Path
from typing import Any

from shardwright.core.documents import Document
from shardwright.core.errors import InputError
from shardwright.core.limits import MAX_COUNT
from shardwright.core.units import parse_count
from shardwright.formats.job_file import resolve, resolve_model
from shardwright.formats.launch.imported import Imported
from shardwright.formats.launch.options import Options, UnknownError
from shardwright.spec import presets
from shardwright.spec.graph_model import GraphModel
from shardwright.spec.model import Model
from shardwright.spec.overrides import value_at, with_overrides
from shardwright.spec.versions import FORMAT

_REQUIRED = ("cluster.device", "training.seq", "training.global_batch")
_PLAN = {"tp": 1, "pp": 1, "vpp": 1, "cp": 1, "ep": 1, "sp": False, "micro_batch": 1, "zero": 0}
_ALWAYS_SPELT = ("kv_heads", "head_dim", "gated", "tied", "dropout", "mtp_layers")
_WITH_EXPERTS = ("shared_ffn", "dense_layers")

Readers = Mapping[str, Callable[[], Any]]


class Draft:
    def __init__(self, overrides: Mapping[str, Any], folder: Path) -> None:
        self.overrides, self.folder = overrides, folder
        self.values: dict[str, Any] = {f"plan.{key}": value for key, value in _PLAN.items()}
        self.values["plan.recompute"] = "none"
        self.ignored: list[str] = []
        self.unmodelled: list[str] = []
        self.assumed: list[str] = []
        # Said once after the missing keys.
        self.advice = self.flags = ""
        self._absent: dict[str, UnknownError] = {}
        self._given = with_overrides({}, overrides)
        model = self._given.get("model")
        self._model_given = model is not None and (not isinstance(model, dict) or "from" in model)
        if self._model_given:
            self._given["model"] = resolve_model(model, folder).model_dump()

    def is_given(self, key: str) -> bool:
        whole = self._model_given and key.partition(".")[0] == "model"
        return whole or value_at(self._given, key) is not None

    def __getitem__(self, key: str) -> Any:
        """For what is derived from it."""
        if self.is_given(key):
            return value_at(self._given, key)
        if key in self._absent:
            raise UnknownError(str(self._absent[key]), self._absent[key].key or key)
        return self.values.get(key)

    def count(self, key: str) -> int:
        """As the job will read it, so that `8k` is a number."""
        return _count(self[key], key)

    def put(self, readers: Readers, section: str) -> None:
        """A reader that returns None leaves its key at the default."""
        for name, read in readers.items():
            key = f"{section}.{name}"
            try:
                if (value := read()) is not None:
                    self.values[key] = value
                self._absent.pop(key, None)
            except UnknownError as unknown:
                self.ask(key, unknown)

    def ask(self, key: str, why: UnknownError) -> None:
        self.values.pop(key, None)
        self._absent[key] = why

    def assume(self, key: str, value: Any, why: str) -> Any:
        if not self.is_given(key):
            self.assumed.append(f"{key} is {str(value).lower()}: {why}")
        return value

    def sort(self, options: Options, facts: Document, inert: str = "") -> None:
        ignored, unmodelled = options.rest(facts, inert)
        self.ignored += ignored
        self.unmodelled += unmodelled

    def per_node(self) -> int:
        key, device = "cluster.devices_per_node", value_at(self._given, "cluster.device")
        if self[key] is not None:
            return self.count(key)
        name = str(device.get("from") if isinstance(device, dict) else device)
        preset = presets.load("devices", name, "") if presets.find("devices", name) else {}
        return int(preset.get("devices_per_node", 8))

    def devices(self) -> int:
        return self.count("cluster.nodes") * self.per_node()

    def spread(self, devices: Callable[[], int]) -> None:
        """For a file that tells how many devices there are, and not how they are housed."""

        def per_node() -> int:
            if self.is_given("cluster.nodes"):
                share = devices() // self.count("cluster.nodes")
                return share if 0 < share < self.per_node() else self.per_node()
            why = f"the file tells only that there are {devices():,} devices"
            return int(
                self.assume("cluster.devices_per_node", gcd(devices(), self.per_node()), why)
            )

        def nodes() -> int:
            return -(-devices() // self.per_node())

        self.put({"devices_per_node": per_node, "nodes": nodes}, "cluster")

    def devices_per_replica(self) -> int:
        return self.count("plan.tp") * self.count("plan.pp") * self.count("plan.cp")

    def dp(self) -> int:
        if self.is_given("plan.dp"):
            return self.count("plan.dp")
        return max(self.devices() // self.devices_per_replica(), 1)

    def finish(self, kind: str) -> Imported:
        for key in _REQUIRED:
            if key not in self.values:
                self._absent.setdefault(key, UnknownError(""))
        # What only follows from another missing key is not asked for.
        asked = {
            why.key or key: str(why)
            for key, why in self._absent.items()
            if not self.is_given(key) and not self.is_given(why.key or key)
        }
        job: Document = {"format": FORMAT, "model": {}, "cluster": {}, "training": {}}
        own = {k: v for k, v in self.values.items() if not (self._model_given and "model." in k)}
        job = with_overrides(job, own)
        unmodelled = list(dict.fromkeys(self.unmodelled))
        job = with_overrides(
            job | ({"unmodelled": unmodelled} if unmodelled else {}), self.overrides
        )
        if not asked:
            resolved = resolve(job, self.folder)
            if not isinstance(resolved.model, GraphModel):
                job["model"] = spelt_out(resolved.model)
            cluster = resolved.cluster
            job["cluster"] |= {"nodes": cluster.nodes, "devices_per_node": cluster.devices_per_node}
            job["training"].setdefault("precision", resolved.training.precision)
        return Imported(
            job={key: value for key, value in job.items() if value != {}},
            kind=kind,
            ignored=tuple(dict.fromkeys(self.ignored)),
            unmodelled=tuple(unmodelled),
            assumed=tuple(dict.fromkeys(self.assumed)),
            asked=asked,
            advice=self.advice,
            flags=self.flags,
        )


def _count(value: Any, key: str) -> int:
    try:
        number = parse_count(str(value)) if value is not None else None
    except ValueError:
        number = 0
    if number is None:
        raise UnknownError("", key)
    if not 1 <= number <= MAX_COUNT or number != int(number):
        raise InputError(f"{key} is {value}, but must be a whole number from 1 up", key)
    return int(number)


def spelt_out(model: Model) -> Document:
    always = (*_ALWAYS_SPELT, *(_WITH_EXPERTS if model.experts else ()))
    values, fields = model.model_dump(mode="json"), Model.model_fields
    return {
        k: v for k, v in values.items() if k in always or getattr(model, k) != fields[k].default
    }
