"""An FP32 graph as FP16. Precision lives in the graph, because TensorRT 11 has no precision flags."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def to_fp16(fp32: onnx.ModelProto) -> onnx.ModelProto:
    """The input stays uint8 and the output FP32."""
    model = onnx.ModelProto()
    model.CopyFrom(fp32)
    graph = model.graph
    # ONNX defines Resize's scales as FP32 in every precision.
    scales = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and tensor.name not in scales:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name))
    for node in graph.node:
        for attribute in node.attribute:
            if node.op_type == "Cast" and attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.FLOAT16
    output = graph.output[0].name
    next(node for node in graph.node if node.output[0] == output).output[0] = f"{output}_fp16"
    graph.node.append(helper.make_node("Cast", [f"{output}_fp16"], [output], to=TensorProto.FLOAT))
    graph.ClearField("value_info")
    return model
