keys: {parallel: use_parallel_residual, qkv_bias: attention_bias, out_bias: attention_bias}
fixed: {kv_heads: null, head_dim: null, gated: false, norm: layer, mlp_bias: true}
defaults: {use_parallel_residual: true, attention_bias: true}
dropout: [attention_dropout, hidden_dropout]
