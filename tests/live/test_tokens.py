import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from peaslab import InputError
from peaslab.live.tokens import Tokens


@pytest.fixture
def tokens(tmp_path):
    return Tokens(tmp_path / "peas.db")


def test_the_commands(tokens, peas, tmp_path):
    secret = peas("token", "create", "bot", cwd=tmp_path).stdout.strip()
    assert (tokens.find(secret).name, tokens.find(secret).role) == ("bot", "agent")
    assert secret.removeprefix("peas_") not in tokens.path.read_text()
    assert stat.S_IMODE(tokens.path.stat().st_mode) == 0o600
    listed = json.loads(peas("token", "list", "--json", cwd=tmp_path).stdout)
    assert set(listed) == {"name", "role", "createdAt"}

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


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"format": 2, "tokens": []}', "has format 2"),
        ("", "damaged"),
        ('{"format": 1}', "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_alone(tokens, text, complaint):
    tokens.path.write_text(text)
    with pytest.raises(InputError, match=complaint):
        tokens.create("bot")
    assert tokens.path.read_text() == text
