"""Runs episodes against real tools. It adds I/O to the core, and no decisions of its own."""
