import msgspec

decoder = msgspec.msgpack.Decoder(msgspec.Raw)
MESSAGE = msgspec.msgpack.encode(bytes(2000))


def step() -> int:
    return len(decoder.decode(MESSAGE).copy())
