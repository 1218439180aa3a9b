"""Secrets as keys that sign and verify, and the ways that signatures are written as text.

A function that makes keys of a secret raises ValueError with a remedy, and never repeats the secret.
"""

import base64
import binascii
import hashlib
import hmac
import html
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

Parts = Sequence[bytes]  # a message in pieces, so that a large body is not copied


class Key(Protocol):
    def verifies(self, message: Parts, signatures: list[bytes]) -> bool:
        """Whether any of the signatures is right."""

    def sign(self, message: Parts) -> bytes: ...


class MacKey:
    """HMAC (RFC 2104) with the padded key hashed once. `hmac` takes twice as long on a small body."""

    def __init__(self, secret: bytes, algorithm: str = "sha256") -> None:
        self.secret = secret
        size = hashlib.new(algorithm).block_size
        key = (hashlib.new(algorithm, secret).digest() if len(secret) > size else secret).ljust(size, b"\0")
        self._inner = hashlib.new(algorithm, bytes(byte ^ 0x36 for byte in key))
        self._outer = hashlib.new(algorithm, bytes(byte ^ 0x5C for byte in key))

    def sign(self, message: Parts) -> bytes:
        inner, outer = self._inner.copy(), self._outer.copy()
        for part in message:
            inner.update(part)
        outer.update(inner.digest())
        return outer.digest()

    def verifies(self, message: Parts, signatures: list[bytes]) -> bool:
        right = self.sign(message)
        for signature in signatures:  # noqa: SIM110 (a generator would cost as much as the comparison)
            if hmac.compare_digest(right, signature):
                return True
        return False


class PublicKey:
    """Verifies with a key of `cryptography`. It signs only if lent the private half, as tests do."""

    def __init__(self, public: Any, *algorithm: Any, private: Any = None) -> None:
        self._public, self._algorithm, self._private = public, algorithm, private

    def with_private(self, private: Any) -> "PublicKey":
        return PublicKey(self._public, *self._algorithm, private=private)

    def sign(self, message: Parts) -> bytes:
        return bytes(self._private.sign(b"".join(message), *self._algorithm))

    def verifies(self, message: Parts, signatures: list[bytes]) -> bool:
        from cryptography.exceptions import InvalidSignature

        whole = b"".join(message)
        # Each try reads the whole body, and a rotation needs only two.
        for signature in signatures[:4]:
            with suppress(InvalidSignature):
                self._public.verify(signature, whole, *self._algorithm)
                return True
        return False


def secret_bytes(secret: str) -> bytes:
    return secret.encode("utf-8", "surrogateescape")  # as the environment held them


def text_key(secret: str, algorithm: str = "sha256") -> list[Key]:
    return [MacKey(secret_bytes(secret), algorithm)]


def html_text_key(secret: str) -> list[Key]:
    """WooCommerce decodes entities such as &amp; first, so the secret may have been copied in either form."""
    return [MacKey(secret_bytes(text)) for text in dict.fromkeys([html.unescape(secret), secret])]


def hex_key(secret: str) -> list[Key]:
    try:
        return [MacKey(bytes.fromhex(secret))]
    except ValueError:
        raise ValueError("is not hexadecimal. Copy the whole HMAC key, of 0-9 and A-F only.") from None


def standard_key(secret: str) -> list[Key]:
    """For Standard Webhooks. Libraries disagree on decoding a secret with no prefix, so both ways count."""
    prefix = secret[: secret.find("_") + 1] if secret.startswith(("whsec_", "whpk_", "whsk_")) else ""
    if prefix == "whsk_":
        raise ValueError("is a private key. Use the public one, which starts with whpk_.")
    text = secret.removeprefix(prefix).rstrip("=")
    try:
        decoded = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        decoded = b""
    if not prefix:
        return [MacKey(key) for key in (decoded, secret_bytes(secret)) if key]
    if not decoded:
        raise ValueError(f"is not base64 after {prefix}. Copy the whole signing secret.")
    return ed25519_key(decoded.hex()) if prefix == "whpk_" else [MacKey(decoded)]


def ed25519_key(secret: str) -> list[Key]:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        return [PublicKey(Ed25519PublicKey.from_public_bytes(bytes.fromhex(secret)))]
    except ValueError:
        raise ValueError("is not an Ed25519 public key of 32 bytes. Copy the whole public key.") from None


def ecdsa_key(secret: str) -> list[Key]:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    without_pem_lines = "".join(part for part in secret.split("-----") if "PUBLIC KEY" not in part)
    with suppress(ValueError, UnsupportedAlgorithm):
        public = serialization.load_der_public_key(base64.b64decode(without_pem_lines))
        if isinstance(public, ec.EllipticCurvePublicKey):
            return [PublicKey(public, ec.ECDSA(hashes.SHA256()))]
    raise ValueError("is not an ECDSA public key in base64. Copy the whole verification key, not an API key.")


class Encoding(NamedTuple):
    name: str
    encode: Callable[[bytes], str]
    decode: Callable[[str], bytes]  # raises ValueError


def _to_base64(raw: bytes) -> str:
    return binascii.b2a_base64(raw, newline=False).decode()


def _from_base64(text: str) -> bytes:
    raw = binascii.a2b_base64(text)
    if _to_base64(raw) != text:  # The decoder skips stray characters and spare bits.
        raise ValueError("not base64")
    return raw


def _from_base64url(text: str) -> bytes:
    return _from_base64(text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4))


HEX = Encoding("hex", bytes.hex, binascii.a2b_hex)
BASE64 = Encoding("base64", _to_base64, _from_base64)
BASE64URL = Encoding(
    "base64url", lambda raw: base64.urlsafe_b64encode(raw).decode().rstrip("="), _from_base64url
)
ENCODINGS = {encoding.name: encoding for encoding in (HEX, BASE64, BASE64URL)}
