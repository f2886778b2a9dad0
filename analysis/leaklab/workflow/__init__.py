"""Plan the jobs of the Snakefile, and do each of them."""
