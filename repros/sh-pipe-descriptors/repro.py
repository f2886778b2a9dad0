import sh


def step() -> str:
    return str(sh.echo("one more command"))
