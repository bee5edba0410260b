name: transformers
checked: transformers 5.27.1
order: [tp, cp, dp, pp]
dimensions: [op]
zero: [0, 1, 2, 3]
recompute: [none, full]
features: [lora, offload]
rules: [offload.zero]
overlap: true
fused_kernels: false
fp32_weights: true
torch_fsdp: true
defers_reduction: true  # Trainer, unless sync_each_batch is set.
autocasts: true
