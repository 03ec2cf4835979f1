"""Reads the graph that a Cell compiled to."""

import re
from typing import NamedTuple

from mindspore.graph.api import _cell_graph_executor
from mindspore.train.mind_ir_pb2 import ModelProto


class Node(NamedTuple):
    operator: str
    inputs: list[str]


def compiled_nodes(cell):
    """By output name, those of the branches too."""
    (phase,) = cell.compile_cache
    model = ModelProto.FromString(_cell_graph_executor._get_func_graph_proto(cell, phase, "mind_ir"))
    return {
        node.output[0]: Node(re.sub(r"^REF::|:\d+$", "", node.op_type), list(node.input))
        for graph in (model.graph, *model.functions)
        for node in graph.node
    }


def ancestors(nodes, name):
    found, pending = set(), [name]
    while pending:
        fresh = set(nodes[pending.pop()].inputs) & nodes.keys() - found
        found |= fresh
        pending += fresh
    return found
