name: A800 80 GB
tflops: 312
fp32_tflops: 156
memory_gib: 80
memory_gb_per_s: 2039
devices_per_node: 8
link_gb_per_s: 200
network_gbit_per_s: 800
host_link_gb_per_s: 25
matmul_efficiency: 0.79
attention_efficiency: 0.59
link_efficiency: 0.77
network_caveat: The A800 network is assumed to be 4 × 200 Gbit/s a node.
