import subprocess

import pytest

from peaslab import InputError
from peaslab.evidence.signatures import Statement, check_signatures, sign
from peaslab.evidence.signers import is_one_of, read_signers

AUTHORS = ["author@example.org"]
REVIEW = Statement("review", "reviewer", "It is sound.", 0, "hash")


def problem(folder, signers, record="hash", authors=AUTHORS):
    (found,) = check_signatures(folder, record, authors, signers)
    return found.problem


def sign_as(folder, signer, key, role="review", record="hash"):
    """With no check, as anyone can who has ssh-keygen."""
    return sign(folder, Statement(role, signer, "It is sound.", 0, record), key, [], None)


def test_both_roles_and_a_list_of_signers_are_needed_and_any_change_voids_them(desk, keys):
    signers, record = keys.allow(("one", "a"), ("two", "b")), desk.update().record.sha256()
    for signer, key in (("one", "a"), ("two", "b")):
        sign_as(desk.folder, signer, keys[key], "review", record)
    assert desk.review(signers=signers).why == "it still needs a signed reproduction."
    sign_as(desk.folder, "two", keys["b"], "reproduction", record)
    assert desk.review(signers=signers).decision == "APPROVED"
    desk.write("allowed_signers", signers.text.decode())
    assert desk.review().decision == "REVIEW_REQUIRED"

    desk.add("note.toml", 'limits = "None."')
    assert desk.review(signers=signers).decision == "FAILED"
    done = desk.review(reason="Say more.", signers=signers)
    assert done.decision == "REVIEW_REQUIRED"
    assert {each.problem for each in done.signatures} == {
        "it is void, since the record has changed"
    }


@pytest.mark.parametrize("more", ["max_states = 1", "episodes = 2"])
def test_no_signature_makes_an_unproven_record_pass(desk, keys, more):
    desk.add("review.toml", f"[verify]\n{more}")
    record = desk.update().record
    for role in ("review", "reproduction"):
        sign_as(desk.folder, "one", keys["a"], role, record.sha256())
    done = desk.review(signers=keys.allow(("one", "a")))
    assert done.unsigned == []
    assert done.decision in ("INCONCLUSIVE", "FAILED")


@pytest.mark.parametrize(
    "listed",
    [
        [("reviewer", "b")],
        [("someone", "a")],
        [('reviewer namespaces="git"', "a")],
        [('reviewer valid-before="20000101"', "a")],
        [],
    ],
)
def test_an_unlisted_key_does_not_count(tmp_path, keys, listed):
    sign_as(tmp_path, "reviewer", keys["a"])
    assert problem(tmp_path, keys.allow(*listed)) == "allowed does not allow this key for this name"


@pytest.mark.parametrize(
    ("old", "new"),
    [('"review"', '"reproduction"'), ('"reviewer"', '"other"'), ("sound", "odd"), (": 0", ": 9")],
)
def test_the_signature_covers_each_part_of_the_statement(tmp_path, keys, old, new):
    signers, path = keys.allow(("reviewer,other", "a")), sign_as(tmp_path, "reviewer", keys["a"])
    assert problem(tmp_path, signers) is None
    path.write_text(path.read_text().replace(old, new, 1))
    assert problem(tmp_path, signers) == "the signature does not match its statement"


def test_a_signature_cannot_be_moved_to_a_newer_record(tmp_path, keys):
    path = sign_as(tmp_path, "reviewer", keys["a"], record="older")
    path.write_text(path.read_text().replace('"older"', '"hash"'))
    assert "does not match" in problem(tmp_path, keys.allow(("reviewer", "a")))


@pytest.mark.parametrize("name", ["author@example.org", "Author+x@EXAMPLE.org", "au.thor"])
def test_an_author_cannot_sign_under_any_spelling(tmp_path, keys, name):
    sign_as(tmp_path, name, keys["a"])
    assert problem(tmp_path, keys.allow((name, "a"))) == "the signer is an author"


@pytest.mark.parametrize(
    "listed",
    [
        [("reviewer,author@example.org", "a")],
        [("reviewer", "a"), ('Author namespaces="git"', "a")],
        [("*", "a")],
        [("reviewer", "a"), ("reviewer", "b"), ("author@example.org", "b")],
    ],
)
def test_nor_under_a_second_principal(tmp_path, keys, listed):
    signers = keys.allow(*listed)
    with pytest.raises(InputError, match="the key is an author's"):
        sign(tmp_path, REVIEW, keys["a"], AUTHORS, signers)
    assert not list(tmp_path.iterdir())
    sign_as(tmp_path, "reviewer", keys["a"])
    assert problem(tmp_path, signers) == "the key is an author's"


@pytest.mark.parametrize(
    ("names", "expected"),
    [("reviewer", None), ("reviewer,author@example.org", "the key is an author's")],
)
def test_nor_with_a_certificate_for_both_names(tmp_path, keys, names, expected):
    key = keys["certified"]
    subprocess.run(["ssh-keygen", "-qs", keys["ca"], "-I", "id", "-n", names, key], check=True)
    sign_as(tmp_path, "reviewer", key.with_name("certified-cert.pub"))
    assert problem(tmp_path, keys.allow(("* cert-authority", "ca"))) == expected


def test_with_no_author_nobody_is_shown_to_be_another(tmp_path, keys):
    sign_as(tmp_path, "reviewer", keys["a"])
    assert "names no author" in problem(tmp_path, keys.allow(("reviewer", "a")), authors=[])


@pytest.mark.parametrize(
    ("name", "same"),
    [("zoe king", True), ("ZOË@a.org", True), ("zoe@b.org", False), ("zoey", False)],
)
def test_spellings(name, same):
    assert is_one_of(name, ["Zoë King <zoe@a.org>"]) is same


def test_bad_files_are_named(tmp_path, keys):
    (tmp_path / "signatures").mkdir()
    (tmp_path / "signatures" / "x.json").write_bytes(b"\xff")
    assert "cannot be read" in problem(tmp_path, keys.allow())
    (tmp_path / "list").write_text("# Who may sign\nreviewer\n")
    with pytest.raises(InputError, match="list, line 2: expected"):
        read_signers(tmp_path / "list")
    with pytest.raises(InputError, match="list: ssh-keygen could not sign"):
        sign_as(tmp_path, "reviewer", tmp_path / "list")
