"""Seeded random Megatron jobs, and the command line that each one means.

The command line is written from the job's keys alone, so that it shares no code with `check`.
"""

from random import Random

_CP_COMM = {"ring": "p2p", "all_gather": "all_gather", "ulysses": "a2a", "hybrid": "a2a+p2p"}
_FSDP = {2: "optim_grads", 3: "optim_grads_params"}


def _rarely(rng, usual, odd, chance=0.06):
    return rng.choice(odd if rng.random() < chance else usual)


def _model(rng):
    heads, kv_heads = rng.choice([(16, 16), (16, 8), (32, 4), (24, 6), (48, 8), (40, 10), (16, 2)])
    model = {
        "layers": rng.choice([6, 7, 8, 12]),
        "hidden": 768,
        "heads": heads,
        "kv_heads": kv_heads,
        "head_dim": rng.choice([32, 64]),
        "ffn": _rarely(rng, [1536, 1920], [1022]),
        "vocab": rng.choice([32000, 32002, 50257]),
        "tied": rng.random() < 0.3,
        "gated": rng.random() < 0.8,
    }
    if rng.random() < 0.45:
        model |= {
            "experts": rng.choice([4, 8, 12]),
            "top_k": 2,
            "expert_ffn": _rarely(rng, [384], [250], 0.15),
            "shared_ffn": _rarely(rng, [0, 0, 768], [762], 0.1),
            "dense_layers": rng.choice([0, 0, 1, 3]),
        }
        if not model["shared_ffn"] and rng.random() < 0.2:
            model |= dict.fromkeys(("qkv_bias", "out_bias", "mlp_bias", "expert_bias"), True)
    # Always with q_rank: without it, the normalised latent needs Transformer Engine.
    if rng.random() < 0.25 and "qkv_bias" not in model:
        model |= {"kv_heads": heads, "kv_rank": 96, "q_rank": rng.choice([96, 192])}
        model |= {"rope_dim": 48}
    return model


def _split(rng, layers, chunks):
    """Any split, empty chunks included; now and then one that loses a layer."""
    cuts = sorted(rng.choices(range(layers + 1), k=chunks - 1))
    total = _rarely(rng, [layers], [layers + 1], 0.15)
    return [high - low for low, high in zip([0, *cuts], [*cuts, total], strict=True)]


def random_job(seed):
    rng = Random(seed)
    model = _model(rng)
    tp = _rarely(rng, [1, 1, 2, 2, 4, 8], [3, 6, 16], 0.12)
    pp, cp, dp = (rng.choice(values) for values in ([1, 1, 2, 3, 4], [1, 1, 2, 4], [1, 2, 3, 4]))
    vpp = _rarely(rng, [1, 1, 2] if pp > 1 else [1], [2])
    plan = {"tp": tp, "pp": pp, "cp": cp, "vpp": vpp, "sp": rng.random() < 0.8}
    plan |= {"micro_batch": rng.choice([1, 1, 2]), "zero": rng.choice([0, 1, 1, 2, 3])}
    plan |= {"recompute": rng.choice(["none", "selective", "full"])}
    if cp > 1:
        plan["cp_algo"] = rng.choice(list(_CP_COMM))
        if plan["cp_algo"] == "hybrid":
            plan["ulysses"] = _rarely(rng, [2], [3], 0.2)
    plan["ep"] = (
        rng.choice([1, 1, 2, 2, 4, 3]) if "experts" in model else _rarely(rng, [1], [2], 0.03)
    )
    if "experts" in model and rng.random() < 0.7:
        plan["etp"] = rng.choice([1, 1, 2, 4])
    if plan["zero"] and rng.random() < 0.3:
        plan["op"] = rng.choice([op for op in (1, 2, 3, 4) if dp * cp % op == 0])
    if pp > 1 and (model["layers"] % (pp * vpp) or rng.random() < 0.3):
        plan["stage_layers"] = _split(rng, model["layers"], pp * vpp)
    if rng.random() < 0.12:
        plan["order"] = ["tp", "cp", "pp", "dp"]
    return {
        "model": model,
        "cluster": {
            "device": "h100",
            "nodes": 1,
            "devices_per_node": tp * pp * cp * dp + _rarely(rng, [0], [2]),
        },
        "training": {
            "seq": _rarely(rng, [768], [772, 770], 0.12),
            "global_batch": _rarely(rng, [96, 288], [20, 24], 0.15),
            "precision": rng.choice(["bf16", "bf16", "fp16", "fp32"]),
            "overlap": rng.random() < 0.8,
        },
        "plan": plan,
    }


def _model_words(model):
    words = f"""--num-layers {model["layers"]} --hidden-size {model["hidden"]}
        --num-attention-heads {model["heads"]} --ffn-hidden-size {model["ffn"]}
        --vocab-size {model["vocab"]} --kv-channels {model["head_dim"]} --normalization RMSNorm
        --position-embedding-type rope --attention-dropout 0 --hidden-dropout 0""".split()
    words += ["--swiglu"] * model["gated"] + ["--disable-bias-linear"] * ("qkv_bias" not in model)
    words += ["--untie-embeddings-and-output-weights"] * (not model["tied"])
    if "kv_rank" in model:
        words += f"""--multi-latent-attention --qk-layernorm --kv-lora-rank {model["kv_rank"]}
            --qk-head-dim {model["head_dim"]} --v-head-dim {model["head_dim"]}
            --qk-pos-emb-head-dim {model["rope_dim"]}""".split()
        words += ["--q-lora-rank", model["q_rank"]]
    else:
        words += ["--group-query-attention", "--num-query-groups", model["kv_heads"]]
    if "experts" in model:
        dense, rest = model["dense_layers"], model["layers"] - model["dense_layers"]
        words += f"""--num-experts {model["experts"]} --moe-router-topk {model["top_k"]}
            --moe-ffn-hidden-size {model["expert_ffn"]} --moe-token-dispatcher-type alltoall
            --moe-layer-freq ([0]*{dense}+[1]*{rest})""".split()
        if model["shared_ffn"]:
            words += ["--moe-shared-expert-intermediate-size", model["shared_ffn"]]
    return words


def _plan_words(plan, devices):
    tp, pp, cp, vpp = (plan[key] for key in ("tp", "pp", "cp", "vpp"))
    words = f"""--tensor-model-parallel-size {tp} --pipeline-model-parallel-size {pp}
        --context-parallel-size {cp} --expert-model-parallel-size {plan["ep"]}
        --micro-batch-size {plan["micro_batch"]}""".split()
    words += ["--sequence-parallel"] * plan["sp"] + ["--use-tp-pp-dp-mapping"] * ("order" in plan)
    if "etp" in plan:
        words += ["--expert-tensor-parallel-size", plan["etp"]]
    if "stage_layers" in plan:
        layout = "|".join("t" * layers for layers in plan["stage_layers"])
        words += ["--pipeline-model-parallel-layout", f"E{layout}L"]
    elif vpp > 1:
        words += ["--num-virtual-stages-per-pipeline-rank", vpp]
    if cp > 1:
        words += ["--cp-comm-type", _CP_COMM[plan["cp_algo"]]]
    if "ulysses" in plan:
        words += ["--hierarchical-context-parallel-sizes", plan["ulysses"], cp // plan["ulysses"]]
    words += ["--use-distributed-optimizer"] * (plan["zero"] > 0)
    if plan["zero"] > 1:
        words += ["--use-megatron-fsdp", "--ckpt-format", "fsdp_dtensor"]
        words += ["--data-parallel-sharding-strategy", _FSDP[plan["zero"]]]
    if "op" in plan:
        words += ["--num-distributed-optimizer-instances", devices // (tp * pp * plan["op"])]
    if plan["recompute"] != "none":
        words += ["--recompute-granularity", plan["recompute"]]
    if plan["recompute"] == "full":
        words += ["--recompute-method", "uniform", "--recompute-num-layers", 1]
    return words


def requests(document):
    """The input of the tool that asks Megatron, for the first rank of each stage."""
    training, plan = document["training"], document["plan"]
    devices = document["cluster"]["devices_per_node"]
    words = [*_model_words(document["model"]), *_plan_words(plan, devices)]
    words += ["--seq-length", training["seq"], "--max-position-embeddings", training["seq"]]
    words += ["--global-batch-size", training["global_batch"]]
    words += [f"--{training['precision']}"] * (training["precision"] != "fp32")
    words += ["--no-overlap-p2p-communication"] * (not training["overlap"])
    env = {"CUDA_DEVICE_MAX_CONNECTIONS": "8" if plan["zero"] > 1 else "1"}
    line = {"args": [str(word) for word in words], "env": env, "world": devices}
    stride = plan["tp"] * plan["cp"] if "order" in plan else devices // plan["pp"]
    return [line | {"rank": stage * stride} for stage in range(plan["pp"])]
