"""Stage 3: start, watch and limit a run, and store what it showed."""
