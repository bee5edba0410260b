defaults: {num_key_value_heads: 8, head_dim: 128}
adapters: [window_everywhere]
