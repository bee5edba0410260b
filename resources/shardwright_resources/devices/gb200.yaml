name: GB200 NVL72
tflops: 2500
fp8_tflops: 5000
blockwise_fp8: true
deepep: true
mxfp8: true
fp32_tflops: 1250
memory_gib: 185
memory_gb_per_s: 8000
devices_per_node: 4
link_gb_per_s: 900
network_gbit_per_s: 1600
host_link_gb_per_s: 200
matmul_efficiency: 0.47
fp8_efficiency: 1.22
attention_efficiency: 0.43
portable_attention_efficiency: 0.15
link_efficiency: 0.66
link_hop_us: 2.5
switch_reduces: true
link_domain: 72
network_caveat: The GB200 network is assumed to be 4 × 400 Gbit/s a node.
measured: true
