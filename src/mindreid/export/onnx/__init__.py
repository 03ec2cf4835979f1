"""MindIR to ONNX, node by node.

MindSpore's own ONNX exporter cannot be taught an operator, lacks Erf among others, and fixes the batch size
in some nodes and in the output. A MindIR is a flat list of nodes with inferred shapes, so a table will do.
"""

from mindreid.export.onnx.graph import translate

__all__ = ["translate"]
