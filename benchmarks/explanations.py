"""Does `explain` put the leaking line first, on each program that leaks?"""

import argparse
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from calls import HERE, Answer, on_program, python
from programs import PROGRAMS, names_in

FILE = "programs/leaking.py"
LOST = {
    number
    for number, line in enumerate((HERE / FILE).read_text().splitlines(), 1)
    if line.endswith("# lost")
}
# memray sees no allocation of these, and `explain` must say that it accounts for little.
UNTRACEABLE = (
    *("bundled_jemalloc", "bundled_mimalloc", "bump_allocator_in_one_mapping"),
    *("in_a_child_touched", "in_a_child_untouched"),
)
HANDLES = {
    "files": "file /dev/null",
    "sockets_now_and_then": "UNIX",
    "threads": "Event.wait",
    "zombies": "true, ended",
    "mmap_of_a_file": "python",
}


def kind_of(name: str) -> str:
    if name in UNTRACEABLE:
        return "says that it traces little"
    return "names the handle" if name in HANDLES else "puts the leaking line first"


def is_right(name: str, found: Answer | None) -> bool:
    """The line is the first stack's innermost one in the program, since it may call a library."""
    if found is None:
        return False
    if name in UNTRACEABLE:
        return "That is little" in found["summary"]
    if name in HANDLES:
        return any(HANDLES[name] in handle["what"] for handle in found["handles"][:1])
    frames = [frame for stack in found["stacks"][:1] for frame in stack["frames"]]
    lines = [frame["line"] for frame in frames if frame["file"] == FILE]
    return bool(lines) and lines[-1] in LOST


def main() -> None:
    leaks = [name for name in names_in("curves") if PROGRAMS[name].leaks]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--programs", nargs="+", choices=leaks, default=leaks, metavar="NAME")
    parser.add_argument("--jobs", type=int, default=1, help="programs at once")
    arguments = parser.parse_args()
    python()

    def run(name: str) -> tuple[str, bool, Answer]:
        answer = on_program("explain", name, arguments.seed)
        found = answer.get("explanation")
        right = is_right(name, found)
        told = found["summary"] if found else answer["reason"]
        print(name, "right" if right else "WRONG", told, file=sys.stderr, flush=True)
        return name, right, answer

    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(run, arguments.programs))
    print(f"{len(results)} programs, seed {arguments.seed}")
    for kind in dict.fromkeys(map(kind_of, arguments.programs)):
        own = {name: right for name, right, _ in results if kind_of(name) == kind}
        wrong = [name for name, right in own.items() if not right]
        print(f"It {kind} in {sum(own.values())} of {len(own)}. Not in: {wrong}")
    print(f"The median time is {median(answer['took_s'] for *_, answer in results):.1f} s.")


if __name__ == "__main__":
    main()
