name: H20 96 GB
tflops: 148
fp8_tflops: 296
blockwise_fp8: true
deepep: true
fp32_tflops: 74
memory_gib: 96
memory_gb_per_s: 4022
devices_per_node: 8
link_gb_per_s: 450
network_gbit_per_s: 1600
host_link_gb_per_s: 50
matmul_efficiency: 0.93
attention_efficiency: 0.8
portable_attention_efficiency: 0.6
link_efficiency: 0.76
link_hop_us: 2.5
switch_reduces: true
network_caveat: The H20 network is assumed to be 4 × 400 Gbit/s a node.
