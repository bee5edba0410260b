name: Kimi K2
layers: 61
hidden: 7168
heads: 64
head_dim: 128
ffn: 18432
vocab: 163840
experts: 384
top_k: 8
expert_ffn: 2048
shared_ffn: 2048
dense_layers: 1
kv_rank: 512
q_rank: 1536
rope_dim: 64
