name: deepspeed
checked: DeepSpeed 0.20.3
order: [tp, cp, dp, pp]
dimensions: [tp, pp, cp, ep, op]
zero: [0, 1, 2, 3]
cp_algos: [ulysses]
features: [lora, offload]
rules: [pp.zero, ep.zero, cp.matches_kv_heads, offload.zero, unverified.kv_heads, unverified.uneven_stages, unverified.tied]
overlap: false
