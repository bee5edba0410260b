name: gpt-oss 120B
layers: 36
hidden: 2880
heads: 64
kv_heads: 8
head_dim: 64
ffn: 2880
vocab: 201088
window: 128
experts: 128
top_k: 4
expert_ffn: 2880
mixers: [sliding, attention]
qkv_bias: true
out_bias: true
expert_bias: true
sinks: true
