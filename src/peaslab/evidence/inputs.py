"""Finds the files that a review depends on, by watching what its process opens."""

import ast
import os
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from peaslab.core.errors import InputError
from peaslab.evidence.config import CONFIG
from peaslab.evidence.record import RECORD, SALT, SIGNATURES

_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr", "/System", "C:/Windows")
_BY_PRODUCTS = (".dist-info", ".egg-info", ".hypothesis", ".pytest_cache", "__pycache__")


class Inputs:
    """Watches from now on. An audit hook cannot be removed, so this is for a process of its own."""

    def __init__(self, folder: Path, unhashed: Sequence[str]) -> None:
        self.folder, self.unhashed = folder.resolve(), unhashed
        self._read: set[Path] = set()
        self._written: set[Path] = set()
        roots = [sys.prefix, sys.base_prefix, sysconfig.get_path("stdlib"), *_SYSTEM]
        roots += [entry for entry in sys.path if any(Path(entry).glob("*.dist-info"))]
        roots += [tempfile.gettempdir(), str(Path(__file__).parents[1])]
        self._roots = {Path(root).resolve() for root in roots}
        sys.addaudithook(self._hear)

    def files(self, named: Iterable[str]) -> list[str]:
        """Those named, those read so far, and those that any of them could import."""
        names: set[str] = set()
        waiting = [*self._read, *(self.folder / name for name in named)]
        while waiting:
            path = waiting.pop()
            if (name := self._name(path)) and name not in names:
                names.add(name)
                waiting += self._imports(path) if path.suffix == ".py" else ()
        return sorted(names)

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            given, _, flags = args
        elif event == "sqlite3.connect":
            given, flags = args[0], os.O_RDONLY
        elif event == "import":  # It names a file only for an extension module.
            given, flags = args[1], os.O_RDONLY
        else:
            return
        if not isinstance(given, str | bytes | os.PathLike):
            return
        path = Path(os.path.abspath(os.fsdecode(given)))  # noqa: PTH100
        if self._is_installed(path):
            return
        if path.parent.name == "__pycache__":
            # Bytecode misses an edit of equal length within one second. Without it, Python and
            # pytest read the source.
            raise FileNotFoundError(path)
        if flags & (os.O_WRONLY | os.O_TRUNC) or (flags & os.O_CREAT and not path.exists()):
            self._written.add(path)
        elif path not in self._written and os.path.isfile(path):  # noqa: PTH113
            self._read.add(path)

    def _is_installed(self, path: Path) -> bool:
        """The folder may hold a virtual environment, or be part of an installed package."""
        inside = path.is_relative_to(self.folder)
        return any(
            path.is_relative_to(root) and not (inside and self.folder.is_relative_to(root))
            for root in self._roots
        )

    def _name(self, path: Path) -> str | None:
        real = path.resolve()
        inside = path.is_relative_to(self.folder)
        name = (path.relative_to(self.folder) if inside else path).as_posix()
        if (
            not real.is_file()
            or self._is_installed(real)
            or name.partition("/")[0] in (RECORD, SALT, SIGNATURES)
            or any(part.endswith(_BY_PRODUCTS) for part in name.split("/"))
            or any(fnmatchcase(name, pattern) for pattern in self.unhashed)
        ):
            return None
        if not real.is_relative_to(self.folder):
            raise InputError(
                f"the result depends on {real}, which is outside the review's folder; move it in, "
                f'or say unhashed = ["*/{real.name}"] in {CONFIG}'
            )
        return name if inside else real.relative_to(self.folder).as_posix()

    def _imports(self, file: Path) -> Iterator[Path]:
        """Also those on a branch that no case takes."""
        try:
            tree = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError):  # Then it imports nothing.
            return
        search = [file.parent, self.folder, *(Path(entry).resolve() for entry in sys.path)]
        search = [folder for folder in search if folder.is_relative_to(self.folder)]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
                for start in file.parents[level - 1 : level] if level else search:
                    for alias in node.names:
                        stem = start
                        for part in filter(None, f"{package}.{alias.name}".split(".")):
                            yield from _modules(stem := stem / part)


def _modules(stem: Path) -> tuple[Path, Path]:
    return stem.with_name(f"{stem.name}.py"), stem / "__init__.py"
