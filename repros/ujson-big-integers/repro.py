import ujson

NUMBER = str(7**200)


def step() -> str:
    return str(ujson.loads(NUMBER))
