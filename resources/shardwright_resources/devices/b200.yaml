name: B200 180 GB
tflops: 2250
fp8_tflops: 4500
fp32_tflops: 1125
memory_gib: 179
memory_gb_per_s: 8000
devices_per_node: 8
link_gb_per_s: 900
network_gbit_per_s: 3200
host_link_gb_per_s: 50
matmul_efficiency: 0.47
fp8_efficiency: 1.02
attention_efficiency: 0.5
portable_attention_efficiency: 0.17
link_efficiency: 0.66
link_hop_us: 2.5
switch_reduces: true
measured: true
