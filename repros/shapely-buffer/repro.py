from shapely.geometry import Point

ORIGIN = Point(0, 0)


def step() -> float:
    return ORIGIN.buffer(1, 2).area
