"""Checks a task's rules against every policy, under faults, by driving the core."""

from peaslab.verification.counterexample import replay
from peaslab.verification.verdict import Verification

__all__ = ["Verification", "replay"]
