"""Tasks, verdicts and the step. Nothing here does I/O, reads a clock or rolls a die."""
