"""The time of a collective, by the links that its group crosses."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shardwright.core.arrays import Numbers
from shardwright.core.collectives import Collective
from shardwright.spec.cluster import Cluster
from shardwright.spec.constants import Constants


class Group(NamedTuple):
    """`members` devices, of which `near` share each fast-link domain."""

    members: Numbers
    near: Numbers

    @property
    def domains(self) -> Numbers:
        return self.members / self.near

    @property
    def even_shares(self) -> tuple[Numbers, Numbers]:
        """Of what is sent evenly to all members: what crosses the network, and the fast link."""
        return 1 - 1 / self.domains, (self.near - 1) / self.members


def near_members(size: Numbers, stride: Numbers, domain: Numbers) -> Numbers:
    """How many devices along an axis are sure to share a domain; the worst group sets the pace."""
    return np.gcd(domain, stride * size) // np.gcd(domain, stride)


@dataclass(frozen=True)
class Network:
    cluster: Cluster
    constants: Constants

    @property
    def adapter_bytes_per_s(self) -> float:
        """One device's share of its node's adapters, since all groups send at once."""
        node_bytes_per_s = self.cluster.network_gbit_per_s * 1e9 / 8
        return node_bytes_per_s / self.cluster.devices_per_node * self.constants.network_efficiency

    def link_bytes_per_s(self, near: Numbers) -> Numbers:
        cluster = self.cluster
        rate = cluster.link_gb_per_s * 1e9 * cluster.device.link_efficiency
        rate = rate * self.constants.link_speed
        if not cluster.p2p:
            rate = rate * self.constants.through_host_efficiency
        if cluster.device.link_topology == "mesh":
            peers = max(cluster.linked_devices - 1, 1)
            return rate * np.clip((near - 1) / peers, 1 / peers, 1)
        return rate

    def ring_bytes_per_s(self, group: Group, network_share: Numbers = 1.0) -> Numbers:
        """A ring runs at its slowest link, and leaves a domain by all its members' adapters."""
        link = np.where(group.near > 1, self.link_bytes_per_s(group.near), np.inf)
        # The more nodes a ring joins, the likelier that one of its paths is shared.
        congested = 1 + self.constants.congestion * np.log2(np.maximum(group.domains / 2, 1))
        adapters = group.near * self.adapter_bytes_per_s / congested / network_share
        network = np.where(group.domains > 1, adapters, np.inf)
        return np.minimum(link, network)

    def terms(self, collective: Collective, group: Group) -> tuple[Numbers, Numbers]:
        """The latency, and the seconds per byte of the shard that each device starts with."""
        if collective.is_local:
            return 0.0 * group.members, 0.0 * group.members
        constants, crosses = self.constants, group.domains > 1
        link_hop_s = self.cluster.device.link_hop_us * 1e-6
        received = collective.received(group.members)
        hops_s = np.where(crosses, constants.network_hop_s, link_hop_s)
        if collective is Collective.PERMUTE:
            rate = np.where(crosses, self.adapter_bytes_per_s, self.link_bytes_per_s(2))
            byte_s = received / rate
        elif collective is Collective.ALL_TO_ALL:
            byte_s = self.scatter_s(group, *group.even_shares)
            hops_s = hops_s * np.log2(group.members)
        else:
            byte_s = received / self.ring_bytes_per_s(group)
            hops_s = link_hop_s * (group.members - group.domains)
            hops_s = hops_s + constants.network_hop_s * (group.domains - 1)
            if collective is Collective.ALL_REDUCE:  # It alone can take a tree between domains.
                # Two domains each sum their own part, and then cross the network only once.
                once = np.where(group.domains == 2, 1 / np.maximum(received, 1), 1)
                byte_s = received / self.ring_bytes_per_s(group, once)
                tree_s = constants.network_hop_s * 2 * np.log2(group.domains)
                hops_s = 2 * (link_hop_s * (group.near - 1) + tree_s)
                if self.cluster.device.switch_reduces:
                    in_switch = ~crosses & (group.members > 4)
                    byte_s = byte_s / np.where(in_switch, constants.switch_reduce_gain, 1)
        return (group.members > 1) * (constants.collective_latency_s + hops_s), byte_s

    def time_s(self, collective: Collective, group: Group, shard_bytes: Numbers) -> Numbers:
        latency_s, byte_s = self.terms(collective, group)
        return latency_s + byte_s * shard_bytes

    def bucketed_s(self, collective: Collective, group: Group, shard_bytes: Numbers) -> Numbers:
        """For parameters, which travel in buckets and so pay only a share of each latency."""
        latency_s, byte_s = self.terms(collective, group)
        whole_bytes = shard_bytes * (group.members if collective is Collective.ALL_GATHER else 1)
        return latency_s * whole_bytes / self.constants.bucket_bytes + byte_s * shard_bytes

    def scatter_s(self, group: Group, far_bytes: Numbers, near_bytes: Numbers) -> Numbers:
        """Direct sends, without latency: the network and the fast link work at the same time."""
        return np.maximum(
            far_bytes / self.adapter_bytes_per_s, near_bytes / self.link_bytes_per_s(group.near)
        )
