import datetime
import itertools

import dateparser

START = datetime.datetime(2023, 2, 8)
clock = (START + datetime.timedelta(seconds=seconds) for seconds in itertools.count())


def parse(now: datetime.datetime) -> str:
    return str(dateparser.parse("3 days ago", languages=["en"], settings={"RELATIVE_BASE": now}))


def step() -> list[str]:
    return [parse(next(clock)) for _ in range(50)]
