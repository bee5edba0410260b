# Llama 3.1 70B at 131,072 tokens a sequence, on 256 H100s.
format: 1
model: llama-3.1-70b
cluster: {device: h100, nodes: 32}
training: {framework: megatron, seq: 131072, global_batch: 64}
