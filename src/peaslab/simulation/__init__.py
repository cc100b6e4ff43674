"""Runs episodes against a task's world. No real tool is ever called."""
