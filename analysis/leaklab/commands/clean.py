"""Free the cache of environments, downloads, builds and prepared inputs. Reports are kept."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab clean`."""
    parser.add_argument("--dry-run", action="store_true", help="only say how much it would free")


def execute(arguments: argparse.Namespace) -> int:
    """Empty the cache, and say how much that frees."""
    from leaklab.environments import cache
    from leaklab.units import amount

    size = amount(cache.size_bytes())
    if not arguments.dry_run:
        cache.clear()
    print(f"{'Would free' if arguments.dry_run else 'Freed'} {size} in {cache.cache_root()}")
    return 0
