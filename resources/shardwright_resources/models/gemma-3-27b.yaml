name: Gemma 3 27B
layers: 62
hidden: 5376
heads: 32
kv_heads: 16
head_dim: 128
ffn: 21504
vocab: 262208
tied: true
window: 1024
mixers: [sliding, sliding, sliding, sliding, sliding, attention]
norms: both
qk_norm: head
left_out: [vision tower]
