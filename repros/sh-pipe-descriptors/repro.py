import threading

import sh

# A command has three threads at once, and by chance a fourth. glibc keeps the stack of each,
# so a late fourth would look like growth.
all_started = threading.Barrier(5)
for _ in range(4):
    threading.Thread(target=all_started.wait).start()
all_started.wait()


def step() -> str:
    return str(sh.echo("one more command"))
