"""Stage 1: read and validate case files."""
