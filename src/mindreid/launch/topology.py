"""The shape of a job, from the environment or from an Ascend rank table."""

import json
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from mindreid.errors import UserError

LOOPBACK = "127.0.0.1"
CLUSTER_PORT = 8118
_MOST_LOCAL_RANKS = 64
_ADDRESS_KEYS = ("pod_ip", "container_ip", "host_ip", "server_id")  # of a server in a rank table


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

    size: int
    devices: dict[int, int]  # this node's cards, by rank
    node_rank: int = 0
    address: str = LOOPBACK
    port: int = 0
    rank_table: Path | None = None

    @property
    def ranks(self) -> list[int]:
        return sorted(self.devices)

    @property
    def on_one_host(self) -> bool:
        return len(self.devices) == self.size

    def own_address(self) -> str:
        """The one that faces the master. Left to itself, MindSpore takes the first interface's."""
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((self.address, self.port))  # only looks up the route
            return str(probe.getsockname()[0])


ONE_RANK = Cluster(1, {0: 0})


def _master(nodes: int, listed_address: str | None = None) -> tuple[str, int]:
    """Where msrun's scheduler listens."""
    ports = range(1024, 2**16)
    if nodes == 1:
        return LOOPBACK, _number("MASTER_PORT", free_port(), ports)
    name = os.environ.get("MASTER_ADDR") or listed_address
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
    return address, _number("MASTER_PORT", CLUSTER_PORT, ports)


def read_cluster(local_ranks: int) -> Cluster:
    if not 1 <= local_ranks <= _MOST_LOCAL_RANKS:
        raise UserError(
            f"N, the ranks on this node, must be from 1 to {_MOST_LOCAL_RANKS}, not {local_ranks}."
        )
    nodes = _number("NNODES", 1, range(1, 2**16))
    node_rank = _node_rank(nodes)
    devices = {node_rank * local_ranks + device: device for device in range(local_ranks)}
    return Cluster(nodes * local_ranks, devices, node_rank, *_master(nodes))


def _as_visible(devices: dict[int, int], path: Path) -> dict[int, int]:
    """A table has the host's numbers for cards, but a process counts only those that it may see."""
    if not (listed := os.environ.get("ASCEND_RT_VISIBLE_DEVICES")):
        return devices
    visible = [int(number) for number in re.findall("[0-9]+", listed)]
    if hidden := sorted(set(devices.values()) - set(visible)):
        raise UserError(f"{path} uses devices {hidden}, which ASCEND_RT_VISIBLE_DEVICES={listed} hides.")
    return {rank: visible.index(device) for rank, device in devices.items()}


def read_rank_table(path: Path, local_ranks: int | None) -> Cluster:
    """NODE_RANK is this node's position in the table's `server_list`."""
    try:
        servers = json.loads(path.read_bytes())["server_list"]
        places = [
            [(int(device["rank_id"]), int(device["device_id"])) for device in server["device"]]
            for server in servers
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is not a rank table ({error!r}). It needs a 'server_list', where each server has a "
            "'device' list of 'device_id' and 'rank_id'."
        ) from None
    ranks = sorted(rank for server in places for rank, _ in server)
    if not ranks or ranks != list(range(len(ranks))):
        raise UserError(f"The ranks in {path} must count from 0, each once, but are {ranks}.")
    if any(not server or len({device for _, device in server}) < len(server) for server in places):
        raise UserError(f"Each server in {path} must list at least one device, and each device only once.")
    node_rank = _node_rank(len(servers))
    devices = _as_visible(dict(places[node_rank]), path)
    if local_ranks not in (None, len(devices)):
        raise UserError(f"{path} gives this node {len(devices)} devices, but N is {local_ranks}.")
    names = (str(servers[0].get(key)) for key in _ADDRESS_KEYS)
    address = next((name for name in names if re.fullmatch(r"\d+(\.\d+){3}", name)), None)
    return Cluster(len(ranks), devices, node_rank, *_master(len(servers), address), path.resolve())
