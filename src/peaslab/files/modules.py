"""Imports a file as Python would from the file's own folder, however many folders are in use.

One process has one module of a name. So the first folder to have a `helper.py` keeps the name, and
is plain Python. A later one's is loaded as `helper_`, and the `import` statements of that folder
are led to it.
"""

import builtins
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any


def import_file(path: Path) -> ModuleType:
    """`path` is resolved."""
    search(path.parent)
    return _load(path.stem, path, _siblings(path.parent))


def search(folder: Path) -> None:
    """Last, so that no name changes its meaning for what is loaded already."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


class _Loader(SourceFileLoader):
    siblings: dict[str, Path]
    """Empty if plain imports find them all."""

    def exec_module(self, module: ModuleType) -> None:
        if self.siblings:
            vars(module)["__builtins__"] = vars(builtins) | {
                "__import__": partial(_import, self.siblings)
            }
        # From source: cached bytecode misses an edit of equal length within one second.
        if Path(self.path).is_file():
            exec(compile(Path(self.path).read_bytes(), self.path, "exec"), vars(module))


class _Submodules:
    """The modules of a package import as the package does."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        loader = getattr(sys.modules.get(name.partition(".")[0]), "__loader__", None)
        if not (path and isinstance(loader, _Loader) and loader.siblings):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _loader(name, spec.loader.path, loader.siblings)
        return spec


def _siblings(folder: Path) -> dict[str, Path]:
    """The file of each module in the folder, if any of their names means something else."""
    packages = {file.parent / "__init__.py" for file in folder.glob("*/*.py")}
    # As in Python, a folder with no `__init__.py` gives way to any real module of its name.
    found = [
        *((file.parent.name, file) for file in packages if not _origin(file.parent.name)),
        *((file.stem, file) for file in folder.glob("*.py")),
        *((file.parent.name, file) for file in packages if file.is_file()),
    ]
    files = {
        name: file
        for name, file in found
        if name.isidentifier() and name[:2] != "__" and name not in sys.stdlib_module_names
    }
    return {} if all(_is_free(name, file) for name, file in files.items()) else files


def _load(stem: str, file: Path, siblings: dict[str, Path]) -> ModuleType:
    name = stem.replace(".", "_")
    while name in sys.stdlib_module_names or not _is_free(name, file):
        name += "_"
    if name in sys.modules:
        return sys.modules[name]
    if siblings and _Submodules not in sys.meta_path:
        sys.meta_path.insert(0, _Submodules)
    loader: Any = _loader(name, str(file), siblings)  # The stubs want a method that 3.15 lacks.
    spec = spec_from_file_location(name, file, loader=loader)
    assert spec
    assert spec.loader
    if not file.is_file():  # A folder with no `__init__.py`.
        spec.origin, spec.has_location = None, False
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _loader(name: str, file: str, siblings: dict[str, Path]) -> _Loader:
    loader = _Loader(name, file)
    loader.siblings = siblings
    return loader


def _import(
    siblings: dict[str, Path],
    name: str,
    globals: Any = None,
    locals: Any = None,
    fromlist: Any = (),
    level: int = 0,
) -> ModuleType:
    top, dot, rest = name.partition(".")
    if not level and top in siblings:
        name = _load(top, siblings[top], siblings).__name__ + dot + rest
    return builtins.__import__(name, globals, locals, fromlist, level)


def _is_free(name: str, file: Path) -> bool:
    """Whether `import name` gives this file or nothing."""
    if origin := _origin(name):
        return origin == str(file) or Path(origin).resolve() == file.resolve()
    if spec := _spec(name):  # Folders with no `__init__.py`.
        places = spec.submodule_search_locations or ()
        return [Path(place).resolve() / "__init__.py" for place in places] == [file]
    return name not in sys.modules


def _origin(name: str) -> str | None:
    spec = _spec(name)
    return spec.origin if spec else None


def _spec(name: str) -> ModuleSpec | None:
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    return PathFinder.find_spec(name)
