"""Tries a task's guards on recorded conversations. No tool is called."""
