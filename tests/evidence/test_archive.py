import re
import stat
import struct
import warnings
import zipfile

import pytest
from mutations import damaged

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


def test_a_file_that_was_read_is_not_handed_over_unless_it_is_named(desk):
    desk.write(".env", "KEY=private")
    desk.add("pay.py", "import os; os.path.exists('.env') and open('.env').close()")
    desk.update()
    with pytest.raises(InputError, match=r"does not name:\s+\.env"):
        packed(desk)
    desk.add("review.toml", 'unhashed = [".env"]')
    desk.update()
    assert b"KEY=private" not in to_zip(packed(desk))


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


def test_damage_to_the_list_of_members_does_not_drop_one(tmp_path):
    data = bytearray(to_zip({RECORD: b"{}", "review/signatures/a.json": b"{}"}))
    data[data.index(b"PK\x01\x02") + 32] = 200
    (tmp_path / "in.zip").write_bytes(data)
    with pytest.raises(InputError, match="is damaged"):
        unpack(tmp_path / "in.zip", tmp_path / "out")


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "in.zip").write_bytes(to_zip({RECORD: b"{}"}))
    with pytest.raises(InputError, match="is not empty"):
        unpack(tmp_path / "in.zip", tmp_path)


def test_a_damaged_archive_is_bad_input_or_unpacks_intact(tmp_path):
    files = {RECORD: b"{}", "review/é.py": b"x = 1"}
    for number, sample in enumerate(damaged(to_zip(files))):
        (tmp_path / "in.zip").write_bytes(sample)
        out = tmp_path / str(number)
        try:
            names = unpack(tmp_path / "in.zip", out)
        except InputError:
            assert not out.exists()
        else:
            assert {name: (out / name).read_bytes() for name in names} == files
