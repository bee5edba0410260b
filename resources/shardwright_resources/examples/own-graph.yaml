# A graph of one's own, which is no transformer, on eight devices.
format: 1
model: two-tower
cluster: {device: a100-40}
training: {framework: jax}
mesh: {x: 2, y: 4}
sharding:
  rules: {batch: [x, y], candidates: [x, y], users: [x, y], items: [x, y]}
