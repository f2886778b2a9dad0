"""Hold the statistics of growth, from one series of samples to a pair of arms."""
