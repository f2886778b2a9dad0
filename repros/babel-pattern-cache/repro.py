import datetime
import itertools

from babel.dates import format_date

DAY = datetime.date(2023, 1, 28)
patterns = (f"'order {number},' d MMM y" for number in itertools.count(10**6))


def step() -> list[str]:
    return [format_date(DAY, next(patterns), locale="en") for _ in range(100)]
