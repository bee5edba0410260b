name: RTX 3090 24 GB
tflops: 71
fp32_tflops: 35.6
memory_gib: 23.68
memory_gb_per_s: 936
devices_per_node: 1
slots: 8
link_gb_per_s: 31
bridge_gb_per_s: 56
network_gbit_per_s: 25
host_link_gb_per_s: 25
matmul_efficiency: 0.95
attention_efficiency: 0.85
link_efficiency: 0.7
p2p: false
network_caveat: The RTX 3090 network is assumed to be 25 Gbit/s a node.
