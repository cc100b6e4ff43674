"""Thin adapters that put a task between other people's agents and their tools."""
