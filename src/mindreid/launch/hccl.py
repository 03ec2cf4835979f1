"""The address and the ports on which HCCL connects a job's ranks."""

import os
import socket

from mindreid.launch.topology import CLUSTER_PORT, Cluster

_PORTS_A_JOB = 32  # HCCL counts up from its base port
_BASE_PORTS = range(20000, 32000, _PORTS_A_JOB)  # below those that Linux hands out by itself


def _is_free(address: str, port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((address, port))
        except OSError:
            return False
    return True


def _base_port(cluster: Cluster) -> int | None:
    """Jobs that share a host differ in msrun's port, so the search starts from that."""
    if not cluster.on_one_host and cluster.port == CLUSTER_PORT:
        return None  # HCCL's own, which a cluster's firewall expects
    first = cluster.port % len(_BASE_PORTS)
    for base in [*_BASE_PORTS[first:], *_BASE_PORTS[:first]]:
        ports = range(base, base + _PORTS_A_JOB)
        # Several nodes must all choose the same, whatever each finds in use.
        usable = not cluster.on_one_host or all(_is_free(cluster.address, port) for port in ports)
        if usable and cluster.port not in ports:
            return base
    return None


def hccl_variables(cluster: Cluster) -> dict[str, str]:
    """Those that the user has not chosen. Left alone, HCCL listens on the first interface by name, which
    other nodes may not reach and one host does not need, and every job takes the same ports."""
    variables = {}
    if not os.environ.keys() & {"HCCL_IF_IP", "HCCL_SOCKET_IFNAME"}:
        variables["HCCL_IF_IP"] = cluster.own_address()
    has_ports = os.environ.keys() & {"HCCL_IF_BASE_PORT", "HCCL_HOST_SOCKET_PORT_RANGE"}
    if not has_ports and (base := _base_port(cluster)):
        variables["HCCL_IF_BASE_PORT"] = str(base)
    return variables
