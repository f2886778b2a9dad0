"""Turn runs into verdicts, by pure functions that know no case, file or process."""
