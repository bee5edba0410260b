# Frozen: a graph of format 1. Every later version must open it unchanged.
format: 1
name: Tied autoencoder
dims: {batch: 64, hidden: 32, code: 8}
blocks:
  coder:
    repeats: 3
    x: input(batch hidden)
    mask: data(batch hidden) as bool
    w: parameter(hidden code)
    masked: multiply(x, mask)
    code: einsum(masked, w) -> batch code
    act: gelu(code)
    back: einsum(act, w) -> batch hidden
    normed: norm(back) over hidden
