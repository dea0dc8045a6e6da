"""Which parts of an ONNX graph become INT8."""

import re
from collections import defaultdict

import onnx

# Attention gates and the final predictions are cheap, and lose the most from rounding.
FLOAT_WEIGHTS = re.compile(r"\.(shared\.conv|row_gate|column_gate|predict|spatial|mlp\.\d)\.weight$")
# These only move values, so with one scale on both sides they run in INT8 with no conversion.
VALUE_MOVERS = ("Concat", "MaxPool", "Resize")


def is_int8_convolution(node: onnx.NodeProto) -> bool:
    return node.op_type == "Conv" and not FLOAT_WEIGHTS.search(node.input[1])


def is_depthwise(convolution: onnx.NodeProto) -> bool:
    return any(attribute.name == "group" and attribute.i > 1 for attribute in convolution.attribute)


class Plan:
    def __init__(self, graph: onnx.GraphProto):
        self._producers = {output: node for node in graph.node for output in node.output}
        self.consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.consumers[name].append(node)
        # The tensors to quantize, in sets that must share one scale.
        self.groups: list[set[str]] = []
        for convolution in filter(is_int8_convolution, graph.node):
            group = self._with_sources(convolution.input[0])
            joined = group.union(*(other for other in self.groups if other & group))
            self.groups = [*(other for other in self.groups if not other & group), joined]
        self.tensors = sorted(set().union(*self.groups))

    def balancing_source(self, tensor: str) -> str | None:
        """The convolution output that makes `tensor`, if its channels can be scaled there and scaled back by its users.

        That holds between convolutions with at most a ReLU between them, and does not change what the graph computes.
        """
        producer = self._producers[tensor]
        if producer.op_type == "Relu" and len(self.consumers[producer.input[0]]) == 1:
            producer = self._producers[producer.input[0]]
        return producer.output[0] if all(map(is_int8_convolution, [producer, *self.consumers[tensor]])) else None

    def _with_sources(self, tensor: str) -> set[str]:
        node = self._producers[tensor]
        sources = node.input if node.op_type == "Concat" else node.input[:1] if node.op_type in VALUE_MOVERS else []
        return {tensor}.union(*map(self._with_sources, sources))
