name: Llama 2 7B
layers: 32
hidden: 4096
heads: 32
kv_heads: 32
head_dim: 128
ffn: 11008
vocab: 32000
