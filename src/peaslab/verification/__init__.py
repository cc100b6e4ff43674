"""Checks a task's rules against every policy, under faults, by driving the core."""
