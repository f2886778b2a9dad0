import uuid

import onnxruntime
from onnx import TensorProto, helper

graph = helper.make_graph(
    [helper.make_node("Shape", ["words"], ["count"])],
    "count-words",
    [helper.make_tensor_value_info("words", TensorProto.STRING, [None])],
    [helper.make_tensor_value_info("count", TensorProto.INT64, [1])],
)
model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
session = onnxruntime.InferenceSession(model.SerializeToString())


def step() -> list[int]:
    (count,) = session.run(None, {"words": [uuid.uuid4().hex for _ in range(10)]})
    return count.tolist()
