"""Lock, build, cache and patch environments."""
