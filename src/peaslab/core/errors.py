"""Errors, sorted by whose mistake they are. An agent's mistakes are verdicts, never errors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os.path import basename


class InputError(ValueError):
    """A case, request, file or option is wrong."""


class TaskError(InputError):
    """The task's definition is wrong. Each of `problems` names a mistake and its fix."""

    def __init__(self, task: str, problems: Iterable[str]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(task, self.problems)

    def __str__(self) -> str:
        count = "a mistake" if len(self.problems) == 1 else f"{len(self.problems)} mistakes"
        return "\n  - ".join([f"task {self.args[0]!r} has {count}:", *self.problems])


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Around the imports of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        from importlib.metadata import requires

        # peaslab is in no index, so `peaslab[extra]` might fetch somebody else's package.
        listed = [line.partition(";") for line in requires("peaslab") or ()]
        wanted = [f'"{name.strip()}"' for name, _, when in listed if when.endswith(f"'{extra}'")]
        raise InputError(
            f"this needs {error.name}, of the extra [{extra}]; run: pip install {' '.join(wanted)}"
        ) from None


def suggest(word: str, known: Iterable[str]) -> str:
    """The tail of a message about a name that does not exist."""
    from difflib import get_close_matches

    names = list(known)
    close = get_close_matches(word[:100], names, n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(names)}" if names else "there are none"


def explain(error: BaseException) -> str:
    """An exception from users' code on one line, with the last place where it was in that code.

    Only the file's name is given, so that the text is the same on any machine.
    """
    place, home, trace = "", None, error.__traceback__
    while trace:
        frame = trace.tb_frame
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if home is None and package not in ("peaslab", "importlib"):
            home = package
        if package == home:
            place = f" ({basename(frame.f_code.co_filename)}, line {trace.tb_lineno})"  # noqa: PTH119
        trace = trace.tb_next
    text = ""
    with suppress(Exception):  # Its `__str__` is users' code too.
        text = str(error).encode(errors="backslashreplace").decode()
    if type(error) is AttributeError and (fields := getattr(error.obj, "__struct_fields__", ())):
        place += f"; {suggest(error.name or '', fields)}"
    return f"{type(error).__name__}{': ' if text else ''}{text}{place}"
