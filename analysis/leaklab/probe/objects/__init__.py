"""Find the Python objects that hold memory."""
