keys: {qkv_bias: attention_bias, out_bias: attention_bias}
defaults: {num_key_value_heads: 16, head_dim: 256, tie_word_embeddings: true}
refused: {use_bidirectional_attention: attention in both directions}
