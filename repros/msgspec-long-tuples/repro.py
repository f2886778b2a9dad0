import msgspec

decoder = msgspec.msgpack.Decoder(tuple[int, ...])
MESSAGE = msgspec.msgpack.encode(list(range(1000, 1040)))


def step() -> tuple[int, ...]:
    return decoder.decode(MESSAGE)
