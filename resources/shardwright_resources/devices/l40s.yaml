name: L40S 48 GB
tflops: 362
fp8_tflops: 733
fp32_tflops: 181
memory_gib: 45
memory_gb_per_s: 860
devices_per_node: 8
link_gb_per_s: 31
network_gbit_per_s: 200
host_link_gb_per_s: 25
matmul_efficiency: 0.62
attention_efficiency: 0.45
link_efficiency: 0.7
network_caveat: The L40S network is assumed to be 200 Gbit/s a node.
