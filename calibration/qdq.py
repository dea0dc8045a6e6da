"""Placing symmetric INT8 Q/DQ nodes in an ONNX graph, from measured ranges."""

import re
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Attention gates and the final predictions are cheap, and lose the most from rounding.
FLOAT_WEIGHTS = re.compile(r"\.(shared\.conv|row_gate|column_gate|predict|spatial|mlp\.\d)\.weight$")
# These only move values, so with one scale on both sides they run in INT8 with no conversion.
VALUE_MOVERS = ("Concat", "MaxPool", "Resize")
SMALLEST_SCALE = 1e-8

Range = tuple[float, float]


def int8_convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    return [node for node in graph.node if node.op_type == "Conv" and not FLOAT_WEIGHTS.search(node.input[1])]


def scale_groups(graph: onnx.GraphProto) -> list[set[str]]:
    """The tensors to quantize, in sets that must share one scale."""
    producers = {output: node for node in graph.node for output in node.output}

    def with_sources(tensor: str) -> set[str]:
        node = producers[tensor]
        sources = node.input if node.op_type == "Concat" else node.input[:1] if node.op_type in VALUE_MOVERS else []
        return {tensor}.union(*map(with_sources, sources))

    groups: list[set[str]] = []
    for convolution in int8_convolutions(graph):
        group = with_sources(convolution.input[0])
        groups = [*(other for other in groups if not other & group), group.union(*(g for g in groups if g & group))]
    return groups


def quantize(float_model: onnx.ModelProto, ranges: Mapping[str, Range], *, unsigned: bool) -> onnx.ModelProto:
    """Per-tensor activations and per-channel weights, all with zero point 0. The rest stays FP32.

    With `unsigned`, tensors that are never negative use uint8. CPUs multiply that fastest; TensorRT needs int8.
    """
    model = onnx.ModelProto()
    model.CopyFrom(float_model)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    convolutions, groups = int8_convolutions(graph), scale_groups(graph)

    def add_scale(name: str, limit: np.ndarray, integer_type: type[np.integer]) -> tuple[np.ndarray, list[str]]:
        scale = np.asarray(np.maximum(limit / np.iinfo(integer_type).max, SMALLEST_SCALE), np.float32)
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        graph.initializer.append(numpy_helper.from_array(np.zeros(scale.shape, integer_type), f"{name}.zero"))
        return scale, [f"{name}.scale", f"{name}.zero"]

    nodes = []
    for name in dict.fromkeys(convolution.input[1] for convolution in convolutions):
        values = numpy_helper.to_array(weights[name])
        scale, parameters = add_scale(name, np.abs(values).max(axis=(1, 2, 3)), np.int8)
        rounded = np.round(values / scale.reshape(-1, 1, 1, 1)).clip(-127, 127).astype(np.int8)
        weights[name].CopyFrom(numpy_helper.from_array(rounded, f"{name}.int8"))
        nodes.append(helper.make_node("DequantizeLinear", [f"{name}.int8", *parameters], [name], axis=0))

    parameters_by_tensor: dict[str, list[str]] = {}
    for group in groups:
        bounds = np.array([ranges[tensor] for tensor in group])
        _, parameters = add_scale(
            min(group), np.abs(bounds).max(), np.uint8 if unsigned and bounds.min() >= 0 else np.int8
        )
        parameters_by_tensor |= dict.fromkeys(group, parameters)

    # Each pair sits at the producer, so that a residual's skip input is INT8 too and the addition can fuse.
    for node in graph.node:
        nodes.append(node)
        if (tensor := node.output[0]) in parameters_by_tensor:
            node.output[0], parameters = f"{tensor}.float", parameters_by_tensor[tensor]
            nodes.append(helper.make_node("QuantizeLinear", [node.output[0], *parameters], [f"{tensor}.int8"]))
            nodes.append(helper.make_node("DequantizeLinear", [f"{tensor}.int8", *parameters], [tensor]))
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return model
