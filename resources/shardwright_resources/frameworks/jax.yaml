name: jax
checked: JAX 0.10.2
order: [tp, cp, dp, pp]
dimensions: [tp, pp, cp, ep, etp, sp, op]
zero: [0, 1, 2, 3]
cp_algos: [ring, ulysses, all_gather]
schedules: [gpipe]
features: [fp8, lora, offload]
overlap: true
fp32_weights: true
