keys: {qkv_bias: attention_bias, out_bias: attention_bias, mlp_bias: mlp_bias}
