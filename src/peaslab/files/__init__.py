"""Reads what users hand over: case files, and the Python files that hold their tasks."""
