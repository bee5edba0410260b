name: Llama 3.1 405B
layers: 126
hidden: 16384
heads: 128
kv_heads: 8
head_dim: 128
ffn: 53248
vocab: 128256
