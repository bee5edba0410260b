name: torchtitan
checked: torchtitan 0.4.0
order: [tp, cp, dp, pp]
dimensions: [tp, pp, cp, ep, sp, op]
zero: [0, 3]
cp_algos: [ring, ulysses, all_gather]
schedules: [1f1b, interleaved, gpipe]
features: [fp8, lora, offload]
rules: [tp.divides_kv_heads, pp.tied, pp.mtp, pp.micro_batches, ep.tp, ep.op, cp.divides_kv_heads, offload.zero]
overlap: true
regathers: false
even_stages: false
pipeline_keeps_weights: true
fp32_weights: true
torch_fsdp: true
fp32_gradients: [bf16, fp16, fp8]
