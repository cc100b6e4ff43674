"""Read before you overwrite: a task that stands in front of the MCP filesystem server."""

from typing import Annotated

from peaslab import Allow, Deny, Meta, Once, Read, Task, Value, Verdict, replace
from peaslab.connect.mcp import ToolResult

# One spelling for each path: relative, in ASCII, with no ".", ".." or hidden part.
_NAME = r"[A-Za-z0-9_]([A-Za-z0-9_. -]*[A-Za-z0-9_])?"
_PATH = rf"{_NAME}(/{_NAME})*"
File = Annotated[str, Meta(pattern=rf"^{_PATH}$(?!\n)", max_length=1000)]
Folder = Annotated[str, Meta(pattern=rf"^(\.|{_PATH})$(?!\n)", max_length=1000)]


class Facts(Value):
    known: frozenset[str] = frozenset()
    """The files that the agent has read or written."""
    listed: frozenset[str] = frozenset()
    """The folders that it has listed."""
    taken: frozenset[str] = frozenset()
    """Each path that is known to exist, in lower case, since some disks ignore case."""


class ListDirectory(Read):
    """List a folder. "." is the top one."""

    shows_result = True

    path: Folder

    def on_result(self, facts: Facts, result: ToolResult) -> Facts:
        prefix = "" if self.path == "." else f"{self.path}/"
        names = [line.partition("] ")[2] for line in result.text.splitlines()]  # "[FILE] a.txt"
        found = {f"{prefix}{name}".lower() for name in names}
        return replace(facts, listed=facts.listed | {self.path}, taken=facts.taken | found)


class ReadTextFile(Read):
    """Read a whole file."""

    shows_result = True

    path: File

    def on_result(self, facts: Facts, result: ToolResult) -> Facts:
        return knowing(facts, self.path)


class WriteFile(Once):
    """Write a file. Read it first; or for a new file, list its folder first."""

    did_not_act = ("Access denied", "Parent directory does not exist")
    shows_result = True

    path: File
    content: str

    def on_result(self, facts: Facts, result: None) -> Facts:
        return knowing(facts, self.path)


def nothing_known(request: Value) -> Facts:
    return Facts()


def knowing(facts: Facts, path: str) -> Facts:
    return replace(facts, known=facts.known | {path}, taken=facts.taken | {path.lower()})


def read_before_overwrite(facts: Facts, write: WriteFile) -> Verdict:
    """A file is written only if the agent has read it, or has seen that it is not there."""
    folder = write.path.rpartition("/")[0] or "."
    if write.path in facts.known:
        return Allow()
    if write.path.lower() in facts.taken:
        return Deny("not-read", f"{write.path} exists. Read it first.")
    if folder not in facts.listed:
        return Deny("not-read", f"Read {write.path} first, or if it is new, list {folder!r}.")
    return Allow()


task = Task(
    name="files",
    facts=nothing_known,
    actions=[ListDirectory, ReadTextFile, WriteFile],
    guards=[read_before_overwrite],
)
