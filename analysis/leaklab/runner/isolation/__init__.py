"""Keep a run from changing what it was not asked to change, and from seeing what others wrote."""
