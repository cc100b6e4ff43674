"""Named secrets that HTTP clients present. The journal keeps only their hashes.

It is asked on every check, so a revocation holds from the next request on, on every machine.
"""

import hashlib
import re
import secrets

from msgspec.structs import replace

from peaslab.core.errors import InputError, suggest
from peaslab.live.journal import Journal, Transaction
from peaslab.live.records import Kind, Role, Token

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
LINK_MS = 3_600_000
BROWSER_MS = 7 * 86_400_000


class Tokens:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    def all(self) -> list[Token]:
        return [token for token in self.journal.tokens() if self._is_valid(token)]

    def find(self, secret: str, kind: Kind = "token") -> Token | None:
        token = self.journal.token(_hash(secret))
        return token if token and token.kind == kind and self._is_valid(token) else None

    def create(self, name: str, role: Role = "agent") -> str:
        """The secret, which is stored nowhere."""
        return self._add(Token(name, role, "token", self.journal.clock(), 0))

    def link(self, name: str) -> str:
        """A secret that signs one browser in, as a reviewer, within the hour."""
        now = self.journal.clock()
        return self._add(Token(name, "reviewer", "link", now, now + LINK_MS))

    def sign_in(self, secret: str) -> str | None:
        """Trades a link, or a reviewer's token, for a secret to keep in a cookie."""
        cookie, hash, now = _secret(), _hash(secret), self.journal.clock()

        def trade(transaction: Transaction) -> str | None:
            for token in transaction.tokens("hash", hash):
                if token.role == "reviewer" and token.kind != "browser" and self._is_valid(token):
                    if token.kind == "link":
                        transaction.remove_tokens("hash", hash)
                    browser = replace(token, kind="browser", created_at=now)
                    transaction.add_token(
                        _hash(cookie), replace(browser, expires_at=now + BROWSER_MS)
                    )
                    return cookie
            return None

        # A stranger's guess must not take the writers' turn.
        return self.journal.write(trade) if self.journal.token(hash) else None

    def sign_out(self, cookie: str) -> None:
        self.journal.write(lambda transaction: transaction.remove_tokens("hash", _hash(cookie)))

    def revoke(self, name: str) -> None:
        """With the token go the links and browsers of that name."""
        known = {token.name for token in self.all()}
        if name not in known:
            raise InputError(f"{self.journal.name} has no token {name!r}; {suggest(name, known)}")
        self.journal.write(lambda transaction: transaction.remove_tokens("name", name))

    def _add(self, token: Token) -> str:
        if not NAME.fullmatch(token.name):
            raise InputError(
                f"{token.name!r} cannot name a token; use up to 64 letters, digits, dots, hyphens, "
                "underscores and @, starting with a letter or digit"
            )
        secret = _secret()

        def add(transaction: Transaction) -> bool:
            for other in filter(self._is_valid, transaction.tokens("name", token.name)):
                if other.role != token.role or other.kind == token.kind == "token":
                    return False
            transaction.add_token(_hash(secret), token)
            return True

        if not self.journal.write(add):
            raise InputError(f"there is already a token {token.name!r}; revoke it first")
        return secret

    def _is_valid(self, token: Token) -> bool:
        return not token.expires_at or self.journal.clock() < token.expires_at


def _secret() -> str:
    return f"peas_{secrets.token_urlsafe(32)}"


def _hash(secret: str) -> str:
    """A secret has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()
