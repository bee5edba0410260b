keys: {qkv_bias: attention_bias, out_bias: attention_bias}
fixed: {norms: after, qk_norm: full}
