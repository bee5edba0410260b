# What every other file starts from. A key with a true or false default is read as a flag.
keys:
  layers: num_hidden_layers
  hidden: hidden_size
  heads: num_attention_heads
  kv_heads: num_key_value_heads
  head_dim: head_dim
  ffn: intermediate_size
  vocab: vocab_size
  tied: tie_word_embeddings
defaults: {tie_word_embeddings: false, attention_bias: false, mlp_bias: false}
refused: {per_layer_config: layers of differing sizes}
dropout: [attention_dropout]
