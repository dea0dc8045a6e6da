"""Placing symmetric INT8 Q/DQ nodes in an ONNX graph, from a calibration."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from calibration.plan import Plan, is_depthwise, is_int8_convolution

SMALLEST_SCALE = 1e-8

# For each tensor: "NAME/spread", what its channels are divided by to even them out; "NAME/range", its low and high
# after that; and "NAME/mean", each channel's mean before it.
Calibration = Mapping[str, np.ndarray]


def quantize(float_model: onnx.ModelProto, calibration: Calibration, *, unsigned: bool) -> onnx.ModelProto:
    """Per-tensor activations and per-channel weights, all symmetric about 0. The rest stays FP32.

    With `unsigned`, tensors that are never negative use uint8. CPUs multiply that fastest; TensorRT needs int8.
    """
    model = onnx.ModelProto()
    model.CopyFrom(float_model)
    graph, plan = model.graph, Plan(float_model.graph)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    spreads = {plan.balancing_source(tensor): calibration[f"{tensor}/spread"] for tensor in plan.tensors}

    def add_scale(name: str, limit: np.ndarray, integer_type: type[np.integer]) -> list[str]:
        scale = np.asarray(np.maximum(limit / np.iinfo(integer_type).max, SMALLEST_SCALE), np.float32)
        constants.update({f"{name}.scale": scale, f"{name}.zero": np.zeros(scale.shape, integer_type)})
        return [f"{name}.scale", f"{name}.zero"]

    def dequantized_weights(convolution: onnx.NodeProto) -> onnx.NodeProto:
        tensor, name, weights = convolution.input[0], convolution.output[0], constants[convolution.input[1]]
        bias = constants[convolution.input[2]] if len(convolution.input) > 2 else np.zeros(len(weights), np.float32)
        by_input = (-1, 1, 1, 1) if is_depthwise(convolution) else (1, -1, 1, 1)
        spread_in, spread_out = calibration[f"{tensor}/spread"], spreads.get(name, np.ones(1, np.float32))
        weights = weights * spread_in.reshape(by_input) / spread_out.reshape(-1, 1, 1, 1)
        limit = np.abs(weights).max(axis=(1, 2, 3))
        if unsigned and not is_depthwise(convolution):
            limit = np.maximum(limit, _largest_pair(weights))
        parameters = add_scale(f"{name}.weight", limit, np.int8)
        scale = constants[parameters[0]].reshape(-1, 1, 1, 1)
        rounded = np.round(weights / scale)
        # Rounding shifts each output by its error times the mean input, and the bias takes that back.
        shift = ((rounded * scale - weights) * (calibration[f"{tensor}/mean"] / spread_in).reshape(by_input)).sum(
            (1, 2, 3)
        )
        constants.update({f"{name}.weight.int8": rounded.astype(np.int8), f"{name}.bias": bias / spread_out - shift})
        convolution.input[1:] = [f"{name}.weight", f"{name}.bias"]
        # The zero point may be left out, and OpenVINO then compiles sooner.
        inputs = [f"{name}.weight.int8", *(parameters[:1] if unsigned else parameters)]
        return helper.make_node("DequantizeLinear", inputs, [f"{name}.weight"], axis=0)

    parameters_by_tensor: dict[str, list[str]] = {}
    for group in plan.groups:
        bounds = np.array([calibration[f"{tensor}/range"] for tensor in group])
        integer_type = np.uint8 if unsigned and bounds.min() >= 0 else np.int8
        parameters_by_tensor |= dict.fromkeys(group, add_scale(min(group), np.abs(bounds).max(), integer_type))

    nodes = []
    for node in graph.node:
        nodes += [dequantized_weights(node), node] if is_int8_convolution(node) else [node]
        # Each pair sits at the producer, so that a residual's skip input is INT8 too and the addition can fuse.
        if (tensor := node.output[0]) in parameters_by_tensor:
            node.output[0], parameters = f"{tensor}.float", parameters_by_tensor[tensor]
            if unsigned and node.op_type == "Concat" and constants[parameters[1]].dtype == np.int8:
                # The same values, held as uint8. OpenVINO 2026.5 gets a convolution of a signed Concat wrong.
                constants[f"{tensor}.middle"] = np.array(128, np.uint8)
                parameters = [parameters[0], f"{tensor}.middle"]
            nodes.append(helper.make_node("QuantizeLinear", [node.output[0], *parameters], [f"{tensor}.int8"]))
            nodes.append(helper.make_node("DequantizeLinear", [f"{tensor}.int8", *parameters], [tensor]))
    used = {name for node in nodes for name in node.input}
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items() if name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, initializers))
    return model


def _largest_pair(weights: np.ndarray) -> np.ndarray:
    """In each filter. An x86 CPU without VNNI adds neighbouring products in 16 bits, and clips what does not fit."""
    in_turn = weights.transpose(0, 2, 3, 1).reshape(len(weights), -1)
    return np.abs(in_turn[:, 1:] + in_turn[:, :-1]).max(axis=1)
