# Frozen: a calibration as format 1 saves it. Every later version must open it unchanged.
format: 1
factors:
  matmul_speed: 0.9
  attention_speed: 0.8
  elementwise_speed: 1.1
  link_speed: 0.7
  network_efficiency: 0.6
  dispatch_s: 1.5
  fp8_speed: 0.95
  misaligned_efficiency: 0.9
  collective_latency_s: 1.2
  network_hop_s: 1.3
  straggling: 0.5
  activation_scale: 1.05
  logit_scale: 1.25
  reserve_share: 2.0
  reserve_gib: 1.4
step_range: [0.95, 1.05]
runs: 5
devices: [H100 80 GB]
frameworks: [megatron]
