"""What a policy gives and is told. `llm` and `sandbox` have policies from outside."""

from peaslab.core.actions import Proposal
from peaslab.core.episode import Refusal

__all__ = ["Proposal", "Refusal"]
