name: Llama 3.1 8B
layers: 32
hidden: 4096
heads: 32
kv_heads: 8
head_dim: 128
ffn: 14336
vocab: 128256
