keys: {qkv_bias: attention_bias}
fixed: {norms: both}
defaults: {num_key_value_heads: 2, head_dim: 128, attention_bias: true}
