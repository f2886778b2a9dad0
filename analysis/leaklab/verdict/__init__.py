"""Stage 4: pure functions from tables to verdicts. They know no case, file or process."""
