format: 1
name: MLP
dims: {batch: 8192, hidden: 4096, ffn: 16384}
blocks:
  mlp:
    repeats: 4
    x: input(batch hidden)
    up: einsum(x, [hidden ffn]) -> batch ffn
    act: gelu(up)
    down: einsum(act, [ffn hidden]) -> batch hidden
