"""Makes each change that `shard` gives in a program's text, and has JAX lower it again.

Prints, for each program and device, every change's promised step and that of the edited program.
"""

import json
import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding

import shardwright

jax.config.update("jax_num_cpu_devices", 8)
MESH = Mesh(np.array(jax.devices()).reshape(2, 4), ("data", "model"))
FILE = Path(sys.argv[1]) / "loss.mlir"
SHAPES = {"emb": (32000, 4096), "head": (4096, 32000), "up": (4096, 16384), "down": (16384, 4096)}
SHAPES |= dict.fromkeys(("wq", "wk", "wv"), (4096, 32, 128)) | {"wo": (32, 128, 4096)}
TEXT = """\
def loss(params, tokens):
    x = params["emb"][tokens]
    for layer in params["layers"]:
        q = jnp.einsum("bsd,dhk->bhsk", x, layer["wq"])
        q = q.transpose(0, 2, 1, 3)
        k = jnp.einsum("dhk,bsd->bshk", layer["wk"], x)
        v = jnp.einsum("bsd,dhk->bshk", x, layer["wv"])
        a = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        o = jnp.einsum("bshk,hkd->bsd", a, layer["wo"])
        x = x + o
        n = x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)
        h = n @ layer["up"]
        h = jax.nn.relu(h)
        {inner}
        y = h @ layer["down"]
        x = x + y
        {outer}
    logits = x @ params["head"]
    logp = jax.nn.log_softmax(logits.astype(jnp.float32))
    return -jnp.take_along_axis(logp, tokens[..., None], -1).mean()
"""
CONSTRAINT = "{0} = constrain({0}, NamedSharding(MESH, {1}))".format
TENSOR = {"emb": "P()", "head": "P(None, 'model')", "up": "P(None, 'model')", "down": "P('model')"}
TENSOR |= dict.fromkeys(("wq", "wk", "wv"), "P(None,'model')") | {"wo": "P('model')"}
WHOLE = dict.fromkeys(SHAPES, "P()")
FSDP = dict.fromkeys(SHAPES, "P(('data', 'model'))") | {"tokens": "P(('data', 'model'))"}
PROGRAMS = {
    "gathered": (TENSOR, CONSTRAINT("h", "P('data', None, None)"), "pass"),
    "tensor": (TENSOR, "pass", "pass"),
    "stream": (TENSOR, "pass", CONSTRAINT("x", "P('data', None, 'model')")),
    "crossed up": (TENSOR | {"up": "P('model')"}, "pass", "pass"),
    "crossed down": (TENSOR | {"down": "P(None, 'model')"}, "pass", "pass"),
    "replicated": (WHOLE, "pass", "pass"),
    "fsdp": (FSDP, "pass", CONSTRAINT("x", "P(None, None, ('data', 'model'))")),
}


def capture(lines, specs):
    names = globals() | {
        "P": jax.sharding.PartitionSpec,
        "constrain": jax.lax.with_sharding_constraint,
    }
    exec(compile("\n".join(lines), "net.py", "exec"), names)

    def argument(name, shape, dtype=jnp.bfloat16):
        spec = eval(specs[name], names)
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(MESH, spec))

    weights = {name: argument(name, shape) for name, shape in SHAPES.items()}
    layer = {name: weights.pop(name) for name in ("up", "down", "wq", "wk", "wv", "wo")}
    tokens = argument("tokens", (16, 2048), jnp.int32)
    lowered = jax.jit(names["loss"]).lower(weights | {"layers": [layer] * 4}, tokens)
    FILE.write_text(lowered.as_text(debug_info=True))


def make(edit, lines, specs):
    if edit["kind"] == "argument":
        (name,) = (name for name in specs if name in edit["target"])
        specs[name] = edit["after"]
        return
    number = int(edit["source"].rpartition(":")[2]) - 1
    line, sharding = lines[number], f", NamedSharding(MESH, {edit['after']}))"
    line, _, handed_on = line.partition("; ")
    if edit["operator"] == "residual.stream":
        handed_on = CONSTRAINT("x", edit["after"])
    elif "constrain(" in line:
        line = re.sub(r", NamedSharding.*", sharding, line)
    else:
        line = line.replace(" = ", " = constrain(", 1) + sharding
    lines[number] = "; ".join(filter(None, (line, handed_on)))


def steps_s(weights, inner, outer, device):
    lines = TEXT.format(inner=inner, outer=outer).splitlines()
    specs, cluster = {"tokens": "P('data')"} | weights, {"cluster.device": device}
    capture(lines, specs)
    for change in shardwright.shard(FILE, cluster)["difference"]["changes"]:
        for edit in change["edits"]:
            make(edit, lines, specs)
        capture(lines, specs)
        yield change["step_s"], shardwright.estimate(FILE, cluster)["step_s"]


found = {
    f"{name} on {device}": list(steps_s(*program, device))
    for name, program in PROGRAMS.items()
    for device in ("h100", "rtx-4090")
}
print(json.dumps(found))
