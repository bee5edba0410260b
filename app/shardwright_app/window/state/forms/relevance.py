"""Which keys mean nothing for a job, such as Mamba's for Llama. A key that is set always shows."""

from shardwright.core.documents import Document
from shardwright.spec.custom_graph import GraphModel, ProgramModel
from shardwright.spec.job import Job
from shardwright.spec.model import Rope, Router
from shardwright.spec.overrides import value_at
from shardwright.spec.plan import WITH_MESH
from shardwright.spec.software import CHOICES
from shardwright_app.window.state.forms.fields import FIELDS

_OF_EXPERTS = (
    "top_k expert_ffn shared_ffn dense_layers expert_groups group_top_k expert_bias shared_gate "
    "expert_imbalance expert_overlap dispatcher capacity_factor ep etp"
)
_OF_DIMENSION = {
    "tp": "tp",
    "pp": "pp vpp schedule stage_layers stage_recompute",
    "cp": "cp cp_algo ulysses",
    "ep": "ep",
    "etp": "etp",
    "sp": "sp",
    "op": "op",
}


def hidden_keys(job: Job | None, data: Document, custom_mesh: bool) -> set[str]:
    if custom_mesh:
        hidden = _under("search.", "plan.") - {f"plan.{key}" for key in WITH_MESH}
    else:
        hidden = {"mesh", "sharding.rules"}
    if value_at(data, "training.lora") is None:
        hidden |= _under("training.lora.")
    if job:
        hidden |= _of_model(job, data) | _of_software(job)
    return {key for key in hidden if value_at(data, key) is None}


def _under(*sections: str) -> set[str]:
    return {key for key in FIELDS if key.startswith(sections)}


def _named(*names: str) -> set[str]:
    wanted = {word for words in names for word in words.split()}
    return {key for key in FIELDS if key.count(".") == 1 and key.partition(".")[2] in wanted}


def _of_model(job: Job, data: Document) -> set[str]:
    model = job.model
    hidden = set() if model.experts else _named(_OF_EXPERTS, *Router.model_fields)
    if isinstance(model, GraphModel):
        fixed = {"training.seq"} if isinstance(model, ProgramModel) else set()
        return hidden | fixed | _under("model.", "training.lora.")
    if not model.kv_rank:
        hidden |= _named("q_rank rope_dim")
    if not model.rotary:
        hidden |= _named(*Rope.model_fields)
    if model.rope_scaling != "yarn":
        hidden |= _under("model.yarn_")
    # A part with a section of its own, such as `mamba`, that the model lacks and nobody has named.
    for part in {key.split(".")[1] for key in _under("model.") if key.count(".") > 1}:
        wanted = value_at(data, f"model.{part}") or part in str(value_at(data, "model.mixers"))
        if not (getattr(model, part) or wanted):
            hidden |= _under(f"model.{part}.")
    return hidden


def _of_software(job: Job) -> set[str]:
    framework = job.framework
    hidden = _named(*(key for key in CHOICES if len(getattr(framework.offers, key)) < 2))
    lacking = (keys for name, keys in _OF_DIMENSION.items() if name not in framework.dimensions)
    hidden |= _named(*lacking)
    if framework.name != "transformers":
        hidden.add("training.deepspeed")
    if job.training.precision != "fp8":
        hidden |= _under("training.fp8_")
    return hidden
