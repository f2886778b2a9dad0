import rapidjson


class Frozen(rapidjson.Decoder):
    def end_array(self, items: list[float]) -> tuple[float, ...]:
        return tuple(items)


decode = Frozen()


def step() -> dict[str, object]:
    return decode('{"position": [52.5, 13.4]}')
