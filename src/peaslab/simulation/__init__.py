"""Runs episodes against a task's world. No real tool is ever called."""

from peaslab.simulation.result import Result

__all__ = ["Result"]
