"""A home's secrets under a passphrase, for a backup. docs/backup.md gives the format."""

import hashlib
import json
import os
import unicodedata
from typing import Any, TypedDict

from Crypto.Cipher import AES

from agentd.config.home import Home, write_private
from agentd.core.errors import AgentdError, Invalid, Permanent, Transient
from agentd.secrets.store import CREDENTIALS, Secrets

SHORTEST = 12
_FORMAT = b"agentd secrets 1\n"
_SALT, _NONCE, _TAG = 16, 12, 16  # bytes


class Contents(TypedDict):
    secrets: dict[str, str]
    token: str


async def gather(home: Home) -> tuple[Contents, list[str]]:
    """Also the names of those that cannot be read, as from a locked keyring."""
    store, found, unread = Secrets(home), {}, []
    for name, place in store.names().items():
        try:
            if place != CREDENTIALS:
                found[name] = await store.resolve(f"secret:{name}")
        except AgentdError:
            unread.append(name)
    return {"secrets": found, "token": home.token()}, unread


async def put_back(home: Home, contents: Contents) -> list[str]:
    """One that is here already may be newer, and stays. Returns the names of those that differ."""
    store, kept = Secrets(home), []
    for name, value in contents["secrets"].items():
        try:
            if await store.resolve(f"secret:{name}") != value:
                kept.append(f"secret:{name}")
        except Permanent:
            await store.set(name, value)
        except Transient:  # it is in a locked keyring
            kept.append(f"secret:{name}")
    with home.editing():
        if not home.token_file.exists():
            write_private(home.token_file, contents["token"] + "\n")
    return kept + ["the main API token"] * (home.token() != contents["token"])


def seal(contents: Contents, passphrase: str) -> bytes:
    if len(passphrase) < SHORTEST:
        raise Invalid(f"a passphrase needs at least {SHORTEST} characters; try a few words")
    head = _FORMAT + os.urandom(_SALT + _NONCE)
    text, tag = _cipher(head, passphrase).encrypt_and_digest(json.dumps(contents).encode())
    return b"".join((head, text, tag))


def unseal(sealed: bytes, passphrase: str) -> Contents:
    size = len(_FORMAT) + _SALT + _NONCE
    if not sealed.startswith(_FORMAT) or len(sealed) < size + _TAG:
        raise Invalid("the backup's secrets are in an unknown format; upgrade agentd")
    cipher = _cipher(sealed[:size], passphrase)
    try:
        text = cipher.decrypt_and_verify(sealed[size:-_TAG], sealed[-_TAG:])
    except ValueError:
        raise Invalid(
            "the passphrase is wrong, or the backup was altered, so nothing was restored; "
            "try again, or add --no-secrets"
        ) from None
    contents: Contents = json.loads(text)
    return contents


def _cipher(head: bytes, passphrase: str) -> Any:
    salt, nonce = head[len(_FORMAT) : -_NONCE], head[-_NONCE:]
    # Keyboards spell an accent in two ways.
    words = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogateescape")
    key = hashlib.scrypt(words, salt=salt, n=2**16, r=8, p=2, maxmem=2**27, dklen=32)  # in 64 MiB
    return AES.new(key, AES.MODE_GCM, nonce=nonce)
