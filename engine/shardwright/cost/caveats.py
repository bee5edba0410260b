"""What an estimate leaves out or takes on trust, said by name."""

from shardwright.spec.job import Job
from shardwright.spec.plan import Plan


def caveats(job: Job, plan: Plan) -> tuple[str, ...]:
    model, training, cluster = job.model, job.training, job.cluster
    mixers = {kind.mixer for kind in model.layer_kinds}
    applies = {
        cluster.device.caveat or "": bool(cluster.device.caveat),
        f"Left out of time and memory: {', '.join(model.left_out)}.": bool(model.left_out),
        "Routing is taken as balanced; set training.expert_imbalance if it is not.": (
            plan.ep > 1 and training.expert_imbalance == 1
        ),
        "Dispatch is taken to send a token once to each node that it visits, as DeepEP does.": (
            plan.ep > 1 and bool(model.group_top_k)
        ),
        "The experts' all-to-all is not overlapped with compute.": (
            plan.ep > 1 and job.overlap and plan.schedule != "dualpipev"
        ),
        "Linear-attention and Mamba kernels have not been compared with a measured run.": bool(
            mixers & {"linear", "mamba"}
        ),
        "Selective recompute repeats attention alone, which saves nothing under flash attention; "
        "choosing other operators is not modelled.": (
            plan.recompute == "selective" and training.flash
        ),
        "Forward only: a block's tensors count as all live at once, and there is no KV cache.": (
            job.sharding.forward_only
        ),
        "LoRA's step time has not been compared with a measured run.": training.lora is not None,
        "Routed experts get no LoRA adapters.": bool(training.lora and model.experts),
        "Offload's step time has not been compared with a measured run.": training.offload,
        "Collectives through the host have not been compared with a measured run.": (
            not cluster.p2p and cluster.devices > 1
        ),
        "Documents are taken to be of one length, and a ring to send all keys regardless.": bool(
            training.document_length and training.document_length < training.seq
        ),
        f"seq {training.seq} is longer than the model's {model.positions} learned positions.": (
            0 < model.positions < training.seq
        ),
    }
    return tuple(text for text, true in applies.items() if true)
