like: qwen2
keys: {qkv_bias: attention_bias, out_bias: attention_bias}
fixed: {qk_norm: head}
defaults: {head_dim: 128}
