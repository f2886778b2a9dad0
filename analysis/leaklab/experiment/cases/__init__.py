"""Read and validate case files."""
