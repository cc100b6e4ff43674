"""Review evidence: a record of a task's results that another person can reproduce."""
