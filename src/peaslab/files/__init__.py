"""Reads what users keep in files: cases, logs and code."""
