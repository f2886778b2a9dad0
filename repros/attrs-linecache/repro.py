import attr


def step() -> str:
    point = attr.make_class("Point", ["x", "y"])
    return repr(point(1, 2))
