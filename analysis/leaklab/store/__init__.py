"""Store and read runs, traces and cells."""
