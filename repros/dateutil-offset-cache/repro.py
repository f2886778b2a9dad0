import itertools

from dateutil import tz

numbers = itertools.count()


def step() -> float:
    return tz.tzoffset(f"station {next(numbers)}", 3600).utcoffset(None).total_seconds()
