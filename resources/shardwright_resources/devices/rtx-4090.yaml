name: RTX 4090 24 GB
tflops: 165
fp8_tflops: 330  # With fp32 sums, as training needs.
fp32_tflops: 83
memory_gib: 23.68
memory_gb_per_s: 1008
devices_per_node: 1
slots: 8
link_gb_per_s: 31
network_gbit_per_s: 25
host_link_gb_per_s: 25
matmul_efficiency: 0.99
attention_efficiency: 0.92
cache_speedup: 1.40
link_efficiency: 0.7
p2p: false
network_caveat: The RTX 4090 network is assumed to be 25 Gbit/s a node.
measured: true
