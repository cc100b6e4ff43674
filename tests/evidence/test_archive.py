import re
import stat
import struct
import warnings
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peaslab import InputError
from peaslab.evidence.archive import pack, to_zip, unpack

RECORD = "review/record.json"


def packed(desk):
    return pack(desk.review(), lambda: None)


def refused(tmp_path, complaint, *members, **options):
    with zipfile.ZipFile(tmp_path / "in.zip", "w", **options) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of duplicates.
        for member in (RECORD, *members):
            archive.writestr(member, b"0" * 1000)
    with pytest.raises(InputError, match=rf"in\.zip: .*{re.escape(complaint)}"):
        unpack(tmp_path / "in.zip", tmp_path / "deep" / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in.zip"]


def test_a_crlf_copy_elsewhere_packs_to_the_same_bytes(desk, recorded):
    for path in recorded.folder.iterdir():
        (desk.folder / path.name).write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    desk.write("private.txt", "Nothing opens this.")
    files = packed(desk)
    assert to_zip(files) == to_zip(packed(recorded))
    inside = ["cases.csv", "note.toml", "pay.py", "record.json", "review.toml"]
    assert [*files] == ["README.md", "report.html", *(f"review/{name}" for name in inside)]
    assert b"runs the author's code" in files["README.md"]


def test_an_archive_that_would_not_reproduce_is_not_made(desk):
    desk.write("flag", "")
    desk.add("pay.py", "import os; assert os.path.exists('flag')")
    desk.update()
    with pytest.raises(InputError, match=r"would not reproduce:\s+pay\.py: AssertionError"):
        packed(desk)
    desk.add("review.toml", 'sources = ["flag"]')
    desk.update()
    assert "review/flag" in packed(desk)


@pytest.mark.parametrize("name", ["../x", "review/../../x", "review/..", "/x", "C:/x", "x.py"])
def test_a_path_outside_its_folder(tmp_path, name):
    refused(tmp_path, "is a path outside", name)


@pytest.mark.parametrize(
    "name", ["..\\..\\x", "/x", "./x", "x.", "x:y", "NUL.py", ".git/config", "\x1b[2J", "x" * 300]
)
def test_a_name_that_some_system_would_misread(tmp_path, name):
    refused(tmp_path, "not a safe name", f"review/{name}")


@pytest.mark.parametrize(
    "pair", [("a", "a"), ("a", "A"), ("a", "a/b"), ("a/b", "a"), ("é", "e\u0301")]
)
def test_duplicates(tmp_path, pair):
    refused(tmp_path, "is there twice", *(f"review/{name}" for name in pair))


def test_a_link(tmp_path):
    link = zipfile.ZipInfo("review/link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    refused(tmp_path, "is a link", link)


def test_compression(tmp_path):
    refused(tmp_path, "is compressed", compression=zipfile.ZIP_DEFLATED)


def test_sizes_that_add_up_to_more_than_the_archive(tmp_path):
    data = bytearray(to_zip({RECORD: b"{}"}))
    struct.pack_into("<II", data, data.index(b"PK\x01\x02") + 20, 2**30, 2**30)
    (tmp_path / "in.zip").write_bytes(data)
    with pytest.raises(InputError, match="more than its own size"):
        unpack(tmp_path / "in.zip", tmp_path / "out")


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "in.zip").write_bytes(to_zip({RECORD: b"{}"}))
    with pytest.raises(InputError, match="is not empty"):
        unpack(tmp_path / "in.zip", tmp_path)


def test_a_damaged_archive_is_bad_input_or_unpacks_intact(tmp_path_factory):
    good = to_zip({RECORD: b"{}"})

    @settings(derandomize=True, deadline=None, database=None, max_examples=400)
    @given(st.integers(0, len(good) - 1), st.integers(0, 255))
    def check(place, byte):
        folder = tmp_path_factory.mktemp("damaged")
        (folder / "in.zip").write_bytes(good[:place] + bytes([byte]) + good[place + 1 :])
        with suppress(InputError):
            unpack(folder / "in.zip", folder / "out")
            assert (folder / "out" / RECORD).read_bytes() == b"{}"

    check()
