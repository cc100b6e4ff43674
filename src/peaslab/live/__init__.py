"""Runs episodes against real tools. It adds I/O to the core, and no decisions of its own."""

from peaslab.live.inbox import Inbox
from peaslab.live.result import LiveResult, Reply
from peaslab.live.runtime import Runtime
from peaslab.live.session import Session

__all__ = ["Inbox", "LiveResult", "Reply", "Runtime", "Session"]
