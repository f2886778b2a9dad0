"""Make the tidy tables of samples and verdicts, which the pages and `leaklab.load` read."""
