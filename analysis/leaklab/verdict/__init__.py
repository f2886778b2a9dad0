"""Pure functions from runs to verdicts. They know no case, file or process."""
