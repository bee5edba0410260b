name: Qwen3 0.6B
layers: 28
hidden: 1024
heads: 16
kv_heads: 8
head_dim: 128
ffn: 3072
vocab: 151936
tied: true
qk_norm: head
