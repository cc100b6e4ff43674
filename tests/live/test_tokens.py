import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from peaslab import InputError
from peaslab.live.journal import Journal
from peaslab.live.tokens import BROWSER_MS, LINK_MS, Tokens


@pytest.fixture
def tokens(place):
    with Journal(place) as journal:
        yield Tokens(journal)


def test_the_commands(tokens, peas, tmp_path):
    secret = peas("token", "create", "bot", cwd=tmp_path).stdout.strip()
    assert (tokens.find(secret).name, tokens.find(secret).role) == ("bot", "agent")
    assert secret.removeprefix("peas_") not in str(
        tokens.journal.database.read("SELECT * FROM tokens", ())
    )
    listed = json.loads(peas("token", "list", "--json", cwd=tmp_path).stdout)
    assert set(listed) == {"name", "role", "kind", "createdAt", "expiresAt"}

    misspelt = peas("token", "revoke", "bott", cwd=tmp_path)
    assert (misspelt.returncode, "did you mean 'bot'?" in misspelt.stderr) == (4, True)
    assert peas("token", "revoke", "bot", cwd=tmp_path).returncode == 0
    assert tokens.find(secret) is None
    assert tokens.create("bot") != secret


@pytest.mark.parametrize("name", ["", "a b", "a:2", "a/b", "a\n", "x" * 65, "taken"])
def test_a_name_is_plain_and_new(tokens, name):
    tokens.create("taken")
    with pytest.raises(InputError, match=r"cannot name a token|already a token"):
        tokens.create(name)


def test_changes_at_the_same_time_are_all_kept(tokens):
    names = [f"bot-{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        secrets = list(pool.map(tokens.create, names))
    assert [tokens.find(secret).name for secret in secrets] == names


def test_a_link_signs_one_browser_in_and_only_for_a_while(place):
    now = time.time_ns() // 1_000_000
    with Journal(place, clock=lambda: now) as journal:
        tokens = Tokens(journal)
        used, unused = tokens.link("ada"), tokens.link("ada")
        assert tokens.find(used) is None
        cookie = tokens.sign_in(used)
        assert (tokens.find(cookie, "browser").name, tokens.find(cookie)) == ("ada", None)
        assert tokens.sign_in(used) is tokens.sign_in(cookie) is None
        now = journal.clock() + LINK_MS  # It has run on, though `now` stood still.
        assert tokens.sign_in(unused) is None
        now = journal.clock() + BROWSER_MS
        assert (tokens.find(cookie, "browser"), tokens.all()) == (None, [])


def test_only_a_reviewer_signs_in_and_revoking_signs_them_out(tokens):
    assert (
        tokens.sign_in(tokens.create("bot")) is tokens.sign_in(tokens.create("app", "host")) is None
    )
    cookie = tokens.sign_in(tokens.create("ada", "reviewer"))
    tokens.revoke("ada")
    assert tokens.find(cookie, "browser") is None


def test_a_name_has_one_role(tokens):
    tokens.create("bot")
    with pytest.raises(InputError, match="already a token"):
        tokens.link("bot")
