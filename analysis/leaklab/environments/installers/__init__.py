"""The tools that solve and install packages: py-rattler, uv and Go."""
