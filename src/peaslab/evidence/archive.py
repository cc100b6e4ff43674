"""The handover archive: a zip with the review's folder, its report and instructions.

Nothing in it is compressed. So its bytes depend on no library's version, and unpacking can refuse
whatever would come out larger than it went in.
"""

import io
import re
import stat
import zipfile
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from unicodedata import normalize

from peaslab.core.errors import InputError
from peaslab.evidence.config import CONFIG
from peaslab.evidence.document import document
from peaslab.evidence.record import RECORD, content
from peaslab.evidence.review import NAMED, Review, review
from peaslab.report import to_html

INSIDE = "review"
REPORT = "report.html"
README = "README.md"

_UNPORTABLE = re.compile(
    r'[\\:*?"<>|]|[. ]$|^$|^(\.git|git~1)$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)'
)

_INSTRUCTIONS = """\
# A review to reproduce

**Reproducing runs the author's code on your machine, with your rights.** Read `review/` first, or
use a machine that you can throw away.

You need Python 3.11 or later with {needs}, and whatever else the code imports. Then:

    peas reproduce ARCHIVE.zip FOLDER

That unpacks this archive into a new folder, runs everything again and compares the result with
`review/record.json`. It also writes `report.html` afresh; until then, that is the author's word.
If you have already unpacked it, `peas review review --check` makes the same comparison.

Exit code 2 means that it reproduces and is not signed off, and 1 that it does not reproduce.

To say what you found, sign it, and send back the file that this writes:

    peas sign FOLDER/review --role reproduction --as YOU --key SSH_KEY --findings "..."
"""


def pack(done: Review, tick: Callable[[], None]) -> dict[str, bytes]:
    """The archive's files, once they have been seen to reproduce in a folder of their own."""
    if done.exposed:
        more = ["..."] if done.exposed[NAMED:] else []
        raise InputError(
            "\n  ".join(["the archive would hold sensitive values:", *done.exposed[:NAMED], *more])
            + f'\nUse invented ones, and declare them in {CONFIG}, as in made_up = ["test-*"].'
        )
    if done.unlisted:  # Such as a `.env` that a library has read.
        raise InputError(
            "\n  ".join([f"the review read files that {CONFIG} does not name:", *done.unlisted])
            + "\nAdd each to `sources` to hand it over, or to `unhashed` to keep it back."
        )
    files = {f"{INSIDE}/{name}": content(done.folder / name) for name in done.files}
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        write_files(files, Path(scratch))
        try:
            again = review(Path(scratch, INSIDE), graph=True, tick=tick)
            problems = again.differences[:NAMED]
        except InputError as error:
            problems = (str(error).removeprefix(f"{Path(scratch, INSIDE)}: "),)
    if problems:
        fix = f"\nIf it needs a file that was not noticed, add that to `sources` in {CONFIG}."
        raise InputError("\n  ".join(["the archive would not reproduce:", *problems]) + fix)
    config = done.record.config
    needs = f"peaslab {version('peaslab')}"
    needs += " and pytest" if config.tests and config.runner == "pytest" else ""
    files[README] = _INSTRUCTIONS.format(needs=needs).encode()
    files[REPORT] = to_html(document(again)).encode()
    return dict(sorted(files.items()))


def to_zip(files: Mapping[str, bytes]) -> bytes:
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in files.items():
                member = zipfile.ZipInfo(name)  # Dated 1980.
                member.create_system, member.external_attr = 3, (stat.S_IFREG | 0o644) << 16
                archive.writestr(member, data)
        return buffer.getvalue()


def unpack(path: Path, folder: Path) -> list[str]:
    """Writes nothing unless all of it is in order."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(
            f"{folder} is not empty; choose a new folder, or check one that is unpacked already "
            f"with: peas review {folder / INSIDE} --check"
        )
    try:
        files = _read(path)
        if f"{INSIDE}/{RECORD}" not in files:
            raise InputError(f"it has no {INSIDE}/{RECORD}, so `peas handover` did not write it")
        write_files(files, folder)
    except (ValueError, OSError, zipfile.BadZipFile, EOFError, NotImplementedError) as error:
        raise InputError(f"{path}: {str(error) or 'it is cut short'}") from None
    return list(files)


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    _check_names(list(files))
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            file.write(data)


def _read(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        _check_names([member.orig_filename for member in members])
        for member in members:
            if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG):
                raise InputError(f"{member.filename!r} is a link or other special file")
            if member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1:
                raise InputError(f"{member.filename!r} is compressed or encrypted")
            if member.comment:  # With a wrong length, one swallows the members after it.
                raise InputError(f"{member.filename!r} is damaged, or has a comment")
        if sum(max(m.file_size, m.compress_size) for m in members) > path.stat().st_size:
            raise InputError("it would unpack to more than its own size")
        return {member.filename: archive.read(member) for member in members}


def _check_names(names: list[str]) -> None:
    """By the rules of every system at once, where `a.py` and `A.py` may be one file."""
    files: set[PurePosixPath] = set()
    folders: set[PurePosixPath] = set()
    for name in names:
        folded = normalize("NFC", name).casefold()
        if not (name in (README, REPORT) or name.startswith(f"{INSIDE}/")) or "/../" in f"{name}/":
            raise InputError(f"{name!r} is a path outside the archive's folder")
        parts = folded.split("/")
        too_long = len(name) > 1024 or any(len(part.encode()) > 255 for part in parts)
        if too_long or not name.isprintable() or any(map(_UNPORTABLE.search, parts)):
            raise InputError(f"{name[:200]!r} is not a safe name on every system")
        path = PurePosixPath(folded)
        if path in files or path in folders or not files.isdisjoint(path.parents):
            raise InputError(f"{name!r} is there twice")
        files.add(path)
        folders.update(path.parents)
