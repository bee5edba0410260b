name: torchtitan
checked: torchtitan 0.4.0, by reading it and from its validators' verdicts
order: [tp, cp, dp, pp]
dimensions: [tp, pp, cp, ep, sp, op]
zero: [0, 3]
cp_algos: [all_gather, ulysses]
schedules: [1f1b, interleaved, gpipe, zero_bubble, dualpipev]
features: [fp8, lora, offload]
rules:
  - tp.divides_kv_heads
  - pp.tied
  - pp.mtp
  - pp.micro_batches_1f1b
  - vpp.rounds
  - vpp.zero_bubble
  - ep.tp
  - ep.op
  - op.cp
  - cp.divides_kv_heads
  - offload.zero
  - precision.fp16
unverified: [ep.unsharded, pp.empty, order]
overlap: true
regathers: false
even_stages: false
pipeline_keeps_weights: true
fp32_weights: true
torch_fsdp: true
fp32_gradients: [bf16, fp16, fp8]
selects_operators: true
measured: true
constants:
  range_low: 0.82
  range_high: 1.16
  link_speed: 1.06
  elementwise_speed: 1.06
  attention_speed: 0.73
