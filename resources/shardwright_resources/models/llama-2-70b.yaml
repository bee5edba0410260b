name: Llama 2 70B
layers: 80
hidden: 8192
heads: 64
kv_heads: 8
head_dim: 128
ffn: 28672
vocab: 32000
