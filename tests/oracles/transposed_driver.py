"""Transposes each weight's spec in turn, and prints the weights that the diagnoses name."""

import json
import re
import sys
from itertools import product
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import shardwright

jax.config.update("jax_num_cpu_devices", 8)
MESH = Mesh(np.array(jax.devices()).reshape(2, 4), ("data", "model"))
FILE = Path(sys.argv[1]) / "loss.mlir"
BATCH, SEQ, HIDDEN, HEADS, FFN = 16, 1024, 2048, 16, 8192
SHAPES = dict.fromkeys(("wq", "wk", "wv", "wo"), (HIDDEN, HIDDEN))
SHAPES |= {"up": (HIDDEN, FFN), "down": (FFN, HIDDEN)}


def norm(x):
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def loss(layers, x):
    for w in layers:
        h = norm(x)
        q, k, v = ((h @ w[n]).reshape(BATCH, SEQ, HEADS, -1) for n in ("wq", "wk", "wv"))
        x = x + jax.nn.dot_product_attention(q, k, v).reshape(x.shape) @ w["wo"]
        x = x + jax.nn.gelu(norm(x) @ w["up"]) @ w["down"]
        x = jax.lax.with_sharding_constraint(x, NamedSharding(MESH, P("data", None, None)))
    return jnp.mean(x**2)


def argument(shape, spec):
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16, sharding=NamedSharding(MESH, P(*spec)))


def blamed(other_axis, transposed):
    layer = {}
    for name, shape in SHAPES.items():
        by_rows = (name in ("wo", "down")) != (name == transposed)
        layer[name] = argument(shape, ("model", other_axis)[:: 1 if by_rows else -1])
    lowered = jax.jit(loss).lower([layer] * 3, argument((BATCH, SEQ, HIDDEN), ("data",)))
    FILE.write_text(lowered.as_text(debug_info=True))
    found = shardwright.collectives(FILE, {"cluster.device": "a100-80"})["diagnoses"]
    return [re.findall(r"\['(\w+)'\]|$", each["message"])[0] for each in found]


print(
    json.dumps(
        [(name, blamed(axis, name)) for axis, name in product((None, "data"), [None, *SHAPES])]
    )
)
