"""Values for the variables that a configuration reads and that a developer has not set yet."""

import base64
import re
import secrets
from collections.abc import Iterator

from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from gateway.config import Config
from gateway.senders import SourceSettings

_SIGN_WITH_PRIVATE_KEY = ("discord", "sendgrid")
# Loaded with no needs, a configuration keeps an unset variable as it was written.
_UNSET = re.compile(r"\$\{(\w+)\}")


def new_secret(sender: str) -> str:
    """Hexadecimal also passes as text and as base64, so one form suits every shared secret."""
    return ("dev:" if sender == "basic" else "") + secrets.token_hex(32)


def unset_in(*values: object) -> Iterator[str]:
    for value in values:
        yield from _UNSET.findall(str(value))


def unset_secrets(config: Config) -> dict[str, str]:
    """A new value for each unset secret that could sign. A made-up public key would serve nobody."""
    senders = dict.fromkeys(unset_in(config.canary_secret), "hmac")
    for source in config.sources.values():
        if source.sender not in _SIGN_WITH_PRIVATE_KEY:
            senders |= dict.fromkeys(unset_in(*source.secrets, source.verify_token), source.sender)
    return {name: new_secret(sender) for name, sender in senders.items()}


def unset_mail(config: Config, sink_url: str) -> dict[str, str]:
    """The sink for each unset mail server. Addresses are made up only for email that goes to the sink."""
    notifier = config.notifier
    uses: list[tuple[object, ...]] = [(notifier.smtp_url, notifier.email_from, *notifier.email_to)]
    uses += [
        (each.options.get("smtp_url"), each.options.get("email_from")) for each in config.consumers.values()
    ]
    values = {}
    for url, *addresses in uses:
        if server := _UNSET.fullmatch(str(url)):
            values[server[1]] = sink_url
        if server or url == sink_url:
            values |= {name: f"{name.lower()}@example.com" for name in unset_in(*addresses)}
    return values


def with_own_keys(source: SourceSettings) -> tuple[SourceSettings, object]:
    """The source with new secrets, for a test that plays both sides, and the private key if it takes one."""
    secret = new_secret(source.sender)
    private_key: object = None
    if source.sender == "discord":
        edwards = ed25519.Ed25519PrivateKey.generate()
        secret, private_key = edwards.public_key().public_bytes_raw().hex(), edwards
    elif source.sender == "sendgrid":
        curve = ec.generate_private_key(ec.SECP256R1())
        public = curve.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        secret, private_key = base64.b64encode(public).decode(), curve
    changes = {"secrets": [secret] if source.secrets else [], "public_url": None}
    return source.model_copy(update=changes), private_key
