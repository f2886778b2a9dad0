"""Stage 2: lock, build and cache environments."""
