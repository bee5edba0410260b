# DeepSeek-V3 in fp8 on 2,048 H800s.
format: 1
model: deepseek-v3
cluster: {device: h800, nodes: 256}
training: {framework: megatron, seq: 4096, global_batch: 15360, precision: fp8, tokens: 14.8T}
