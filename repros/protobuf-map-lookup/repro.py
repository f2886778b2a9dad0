from google.protobuf.struct_pb2 import Struct

KEY = "encoder.layers.11.attention.dropout"
CONFIG = Struct()
CONFIG[KEY] = 0.1


def step() -> float:
    return CONFIG.fields[KEY].number_value
