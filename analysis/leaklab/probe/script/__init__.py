"""Read, start and inspect the measured script."""
