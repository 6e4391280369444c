"""Keyring backends to name in PYTHON_KEYRING_BACKEND. They keep their state in $TEST_KEYRING."""

import os
import signal
from pathlib import Path

from keyring.backend import KeyringBackend


def folder():
    return Path(os.environ["TEST_KEYRING"])


class Working(KeyringBackend):
    priority = 5

    def get_password(self, service, username):
        with (folder() / "reads").open("a") as reads:
            reads.write(".")
        entry = folder() / f"{service} {username}"
        return entry.read_text() if entry.exists() else None

    def set_password(self, service, username, password):
        print("a backend may print")
        (folder() / f"{service} {username}").write_text(password)

    def delete_password(self, service, username):
        (folder() / f"{service} {username}").unlink()


class Plaintext(Working):
    pass


class Weak(Working):
    priority = 0.5


class Chain(Weak):
    priority = 10
    backends = [Plaintext(), Working()]

    def set_password(self, service, username, password):
        raise AssertionError("the chain would reach the unsafe backend")


class Blocking(Working):
    def get_password(self, *arguments):
        (folder() / "pid").write_text(str(os.getpid()))
        signal.pause()

    set_password = get_password
