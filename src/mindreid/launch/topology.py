"""The shape of a job, from the environment or from an Ascend rank table."""

import json
import os
import socket
from dataclasses import dataclass
from pathlib import Path

from mindreid.errors import UserError

LOOPBACK = "127.0.0.1"
_CLUSTER_PORT = 8118
_MOST_LOCAL_RANKS = 64


def _number(name: str, default: int, allowed: range) -> int:
    text = os.environ.get(name) or str(default)
    if not (text.isdecimal() and int(text) in allowed):
        raise UserError(f"{name} must be a whole number from {allowed[0]} to {allowed[-1]}, not '{text}'.")
    return int(text)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def _node_rank(nodes: int) -> int:
    if nodes > 1 and not os.environ.get("NODE_RANK"):
        raise UserError(f"A job on {nodes} nodes needs NODE_RANK, from 0 to {nodes - 1}, set on each.")
    return _number("NODE_RANK", 0, range(nodes))


@dataclass(frozen=True)
class Cluster:
    """Ranks that msrun starts. One rank alone needs no msrun."""

    local_ranks: int
    nodes: int = 1
    node_rank: int = 0
    address: str = LOOPBACK
    port: int = 0

    @property
    def size(self) -> int:
        return self.local_ranks * self.nodes

    @property
    def ranks(self) -> list[int]:
        return list(range(self.node_rank * self.local_ranks, (self.node_rank + 1) * self.local_ranks))

    def own_address(self) -> str:
        """The one that faces the master. Left to itself, MindSpore takes the first interface's."""
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((self.address, self.port))  # only looks up the route
            return str(probe.getsockname()[0])


def read_cluster(local_ranks: int) -> Cluster:
    if not 1 <= local_ranks <= _MOST_LOCAL_RANKS:
        raise UserError(
            f"N, the ranks on this node, must be from 1 to {_MOST_LOCAL_RANKS}, not {local_ranks}."
        )
    nodes, ports = _number("NNODES", 1, range(1, 2**16)), range(1024, 2**16)
    if nodes == 1:
        return Cluster(local_ranks, 1, _node_rank(1), LOOPBACK, _number("MASTER_PORT", free_port(), ports))
    node_rank, name = _node_rank(nodes), os.environ.get("MASTER_ADDR")
    if not name:
        raise UserError(
            f"A job on {nodes} nodes needs MASTER_ADDR, the address of the node with NODE_RANK=0."
        )
    try:
        address = socket.gethostbyname(name)
    except OSError as error:
        raise UserError(f"MASTER_ADDR={name} has no IPv4 address: {error}.") from None
    if address.startswith("127.") and name not in (address, "localhost"):
        raise UserError(
            f"MASTER_ADDR={name} is {address} here, where no other node can reach it. Give its IP address."
        )
    return Cluster(local_ranks, nodes, node_rank, address, _number("MASTER_PORT", _CLUSTER_PORT, ports))


@dataclass(frozen=True)
class RankTable:
    path: Path
    size: int
    devices: dict[int, int]  # this node's, by rank

    @property
    def ranks(self) -> list[int]:
        return sorted(self.devices)

    def environment(self, rank: int) -> dict[str, str]:
        values = {"RANK_TABLE_FILE": self.path, "RANK_SIZE": self.size, "DEVICE_ID": self.devices[rank]}
        return {name: str(value) for name, value in values.items()}


def read_rank_table(path: Path, local_ranks: int | None) -> RankTable:
    """NODE_RANK is this node's position in the table's `server_list`."""
    try:
        servers = [
            {int(device["rank_id"]): int(device["device_id"]) for device in server["device"]}
            for server in json.loads(path.read_bytes())["server_list"]
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is not a rank table ({error!r}). It needs a 'server_list', where each server has a "
            "'device' list of 'device_id' and 'rank_id'."
        ) from None
    ranks = sorted(rank for server in servers for rank in server)
    if not ranks or ranks != list(range(len(ranks))):
        raise UserError(f"The ranks in {path} must count from 0, each once, but are {ranks}.")
    devices = servers[_node_rank(len(servers))]
    if local_ranks not in (None, len(devices)):
        raise UserError(f"{path} gives this node {len(devices)} devices, but N is {local_ranks}.")
    return RankTable(path.resolve(), len(ranks), devices)
