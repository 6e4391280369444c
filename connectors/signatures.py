"""The ways in which a webhook's sender proves that it knows the secret."""

import base64
import hmac
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from agentd.core.errors import Unauthorized
from agentd.core.kinds import Delivery

TOLERANCE = 300  # seconds between a signed timestamp and this computer's clock


class Proof(NamedTuple):
    offered: list[str]  # one match suffices
    expected: str
    timestamp: str | None = None


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _mac(key: bytes, prefix: str, delivery: Delivery) -> bytes:
    # Unlike `hmac.digest`, this does not hand the GIL to a commit's thread for a small body.
    return hmac.new(key, _bytes(prefix) + delivery.body, "sha256").digest()


def _hex(secret: str, prefix: str, delivery: Delivery) -> str:
    return _mac(_bytes(secret), prefix, delivery).hex()


def _body(header: str, secret: str, delivery: Delivery) -> Proof:
    return Proof([header.lower().removeprefix("sha256=")], _hex(secret, "", delivery))


def _token(header: str, secret: str, delivery: Delivery) -> Proof:
    return Proof([header], secret)


def _bearer(header: str, secret: str, delivery: Delivery) -> Proof:
    scheme, _, token = header.partition(" ")
    return Proof([token.strip()] if scheme.lower() == "bearer" else [], secret)


def _basic(header: str, secret: str, delivery: Delivery) -> Proof:
    scheme, _, login = header.partition(" ")
    user, _, password = _unpacked(login.strip()).partition(":")
    return Proof([password or user] if scheme.lower() == "basic" else [], secret)


def _ntfy(value: str, secret: str, delivery: Delivery) -> Proof:
    """The value is what the Authorization header would hold, in base64."""
    header = _unpacked(value)
    proofs = (_basic(header, secret, delivery), _bearer(header, secret, delivery))
    return Proof([each for proof in proofs for each in proof.offered], secret)


def _unpacked(text: str) -> str:
    try:
        raw = base64.urlsafe_b64decode(text + "==")
    except ValueError:
        return ""
    return raw.decode(errors="surrogateescape")


def _standard(header: str, secret: str, delivery: Delivery) -> Proof:
    timestamp = delivery.headers.get("webhook-timestamp", "")
    try:
        encoded = secret.removeprefix("whsec_").rstrip("=")
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    prefix = f"{delivery.headers.get('webhook-id', '')}.{timestamp}."
    mac = _mac(key or _bytes(secret), prefix, delivery)  # a secret that is not base64 is the key
    return Proof(header.split(), "v1," + base64.b64encode(mac).decode(), timestamp)


def _stripe(header: str, secret: str, delivery: Delivery) -> Proof:
    parts = [part.strip() for part in header.split(",")]
    timestamp = next((part[2:] for part in parts if part.startswith("t=")), "")
    return Proof(parts, "v1=" + _hex(secret, f"{timestamp}.", delivery), timestamp)


def _slack(header: str, secret: str, delivery: Delivery) -> Proof:
    timestamp = delivery.headers.get("X-Slack-Request-Timestamp", "")
    return Proof([header], "v0=" + _hex(secret, f"v0:{timestamp}:", delivery), timestamp)


class Scheme(NamedTuple):
    headers: tuple[str, ...]
    proof: Callable[[str, str, Delivery], Proof]
    signs: bool = True  # False: the secret itself is sent
    id_fields: tuple[str, ...] = ()  # where the signed body holds the delivery's id
    parameter: str = ""  # of the query, which may stand in for a header


SCHEMES = {
    "github": Scheme(("X-Hub-Signature-256",), _body),
    "gitea": Scheme(("X-Gitea-Signature", "X-Forgejo-Signature"), _body),
    "forgejo": Scheme(("X-Forgejo-Signature",), _body),
    "standard": Scheme(("webhook-signature",), _standard),
    "stripe": Scheme(("Stripe-Signature",), _stripe, id_fields=("id",)),
    "slack": Scheme(("X-Slack-Signature",), _slack, id_fields=("event_id", "trigger_id")),
    "grafana": Scheme(("X-Grafana-Alerting-Signature",), _body),
    "gitlab": Scheme(("X-Gitlab-Token",), _token, signs=False),
    "bearer": Scheme(("Authorization",), _bearer, signs=False),
    "basic": Scheme(("Authorization",), _basic, signs=False),
    "gotify": Scheme(("X-Gotify-Key",), _token, signs=False, parameter="token"),
    "ntfy": Scheme((), _ntfy, signs=False, parameter="auth"),
}


def verify(name: str | None, secret: str, delivery: Delivery, now: datetime) -> Scheme:
    """Return the scheme that the delivery passes: the named one, or with None any of them."""
    problem = ""
    for scheme in (SCHEMES[name],) if name else SCHEMES.values():
        for header in (*scheme.headers, scheme.parameter) if scheme.parameter else scheme.headers:
            given = delivery.query if header == scheme.parameter else delivery.headers
            if not (value := given.get(header)):
                continue
            offered, expected, timestamp = scheme.proof(value.strip(), secret, delivery)
            if not any(hmac.compare_digest(_bytes(each), _bytes(expected)) for each in offered):
                problem = problem or f"{header} does not match; give both sides the same secret"
            elif timestamp is not None and not _fresh(timestamp, now):
                problem = "the signed timestamp is over 5 minutes off; check both clocks"
            else:
                return scheme
    wanted = "a signature or `Authorization: Bearer SECRET`"
    if name:
        wanted = (*SCHEMES[name].headers, f"?{SCHEMES[name].parameter}=")[0]
    raise Unauthorized(problem or f"this webhook has a secret; send {wanted}")


def _fresh(timestamp: str, now: datetime) -> bool:
    return timestamp.isdecimal() and abs(now.timestamp() - float(timestamp)) <= TOLERANCE
