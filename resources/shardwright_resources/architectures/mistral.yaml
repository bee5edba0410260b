defaults: {num_key_value_heads: 8, sliding_window: 4096}
adapters: [window_unless_listed]
