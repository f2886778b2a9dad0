"""Start, watch and limit one program."""
