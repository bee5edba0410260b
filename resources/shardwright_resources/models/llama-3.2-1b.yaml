name: Llama 3.2 1B
layers: 16
hidden: 2048
heads: 32
kv_heads: 8
head_dim: 64
ffn: 8192
vocab: 128256
tied: true
