# Llama 3.1 70B on 256 H100s.
format: 1
model: llama-3.1-70b
cluster: {device: h100, nodes: 32}
training: {framework: megatron, seq: 8192, global_batch: 1024, tokens: 1T}
