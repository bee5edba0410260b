# Frozen: a job as format 1 saves it. Every later version must open it unchanged.
format: 1
model:
  from: llama-3.1-8b
  name: Our 24-layer model
  layers: 24
cluster:
  device: {from: h100, matmul_efficiency: 0.7}
  nodes: 2
  network_gbit_per_s: 1600
training:
  framework: megatron
  seq: 8k
  global_batch: 128
  precision: bf16
  tokens: 1T
search: {tp: [2, 4], cp: {max: 2}, zero: 1}
plan: {tp: 2, pp: 2, vpp: 2, sp: true, zero: 1, stage_layers: [6, 7, 6, 5]}
sharding: {max_departures: 8}
