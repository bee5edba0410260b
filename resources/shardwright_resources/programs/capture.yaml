# The lines that write each kind of file. The manual and the window show them, and tests run them.
pt2:
  title: PyTorch
  file: model.pt2
  code: |
    with torch.device("meta"):
        model, inputs = Model(), (torch.zeros(shape, dtype=dtype),)
    torch.export.save(torch.export.export(model.bfloat16(), inputs, strict=False), "model.pt2")
  remark: The meta device needs no memory. Give a transformers model use_cache=False.
stablehlo:
  title: JAX
  file: loss.mlir
  code: |
    lowered = jax.jit(loss).lower(params, batch)
    with open("loss.mlir", "w") as file:
        file.write(lowered.as_text(debug_info=True))
  remark: Lower the loss, not the step. Arguments may be jax.ShapeDtypeStruct, with their shardings. JAX_NUM_CPU_DEVICES=8 gives a mesh of CPUs.
hlo:
  title: What XLA compiled
  file: step.hlo
  code: |
    compiled = jax.jit(step).lower(params, batch).compile()
    with open("step.hlo", "w") as file:
        file.write(compiled.as_text())
  remark: It has the collectives that XLA emitted, and no model. JAX_NUM_CPU_DEVICES=8 gives a mesh of CPUs.
