"""From the tables to charts and pages. Nothing here judges a run."""
