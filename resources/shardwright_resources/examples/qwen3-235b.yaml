# Qwen3-235B-A22B, a mixture of experts, on 256 H100s.
format: 1
model: qwen3-235b-a22b
cluster: {device: h100, nodes: 32}
training: {framework: megatron, seq: 4096, global_batch: 2048}
