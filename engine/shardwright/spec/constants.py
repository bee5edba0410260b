"""The cost model's constants that belong to no one device. docs/cost-model.md explains each."""

from shardwright.spec.fields import Section


class Constants(Section):
    # Kernels.
    launch_s: float = 4e-6
    memory_efficiency: float = 0.75
    matmul_half_side: float = 96.0
    matmul_half_depth: float = 96.0
    misaligned_efficiency: float = 0.6
    fp8_efficiency: float = 0.8
    attention_half_span: float = 512.0

    # Collectives.
    collective_latency_s: float = 20e-6
    network_hop_s: float = 15e-6
    network_efficiency: float = 0.85
    switch_reduce_gain: float = 1.4
    through_host_efficiency: float = 0.5
    bucket_bytes: float = 256e6

    # The share of hidden traffic that still costs time, by taking cores and memory bandwidth.
    contention: float = 0.1
    tp_exposed: float = 0.45
    host_memory_gb_per_s: float = 60.0

    # Memory.
    workspace_gib: float = 0.3
    reserve_share: float = 0.04
    reserve_gib: float = 0.4
    runtime_gib: float = 1.8
    tight_share: float = 0.05

    # Measured over estimated step time, at the 5th and 95th percentiles of published runs.
    range_low: float = 0.85
    range_high: float = 1.4
