name: Qwen3 32B
layers: 64
hidden: 5120
heads: 64
kv_heads: 8
head_dim: 128
ffn: 25600
vocab: 151936
qk_norm: head
