"""Turn the tables into charts and pages. Nothing here judges a run."""
