"""Solve and install packages with py-rattler, uv and Go."""
