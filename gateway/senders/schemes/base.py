"""What all schemes share: a source's credentials, the check of a signed time, and the refusals."""

from dataclasses import dataclass

from gateway.errors import Refused
from gateway.senders.keys import Key, Parts, text_key
from gateway.senders.messages import Nonce, Request
from gateway.text import span


@dataclass(frozen=True, slots=True, repr=False)
class Credentials:
    """What one source brings to its scheme. The first key is the one that signs."""

    keys: list[Key]
    tolerance: float | None = None
    public_url: str | None = None
    app_key: str = ""
    verify_token: str | None = None

    def url_of(self, request: Request) -> str:
        """The URL that the sender called, which a proxy may have changed on the way."""
        if not self.public_url:
            return request.url
        if not request.query_string:
            return self.public_url
        return f"{self.public_url.partition('?')[0]}?{request.query_string}"

    def key_behind(self, message: Parts, signatures: list[bytes]) -> Key | None:
        for key in self.keys:
            if key.verifies(message, signatures):
                return key
        return None

    def check_time(self, signed: object, now: float, per_second: int = 1, past_only: bool = False) -> None:
        """Called once the signature holds, so that "stale" always means a right secret and a wrong clock."""
        if self.tolerance is None:
            return
        try:
            age = now - float(signed) / per_second  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            raise malformed("The signed time is not a number.") from None
        if not (age <= self.tolerance and (past_only or -age <= self.tolerance)):
            raise Refused(
                401,
                "stale_timestamp",
                f"The signature is right, but its time is more than {span(self.tolerance)} in the "
                f"{'past' if age > 0 else 'future'}. Check this server's clock, or raise `tolerance`.",
            )


class Scheme:
    """The base accepts every request, which is the sender `none`."""

    header = ""  # where the proof travels; neither this header nor `query_param` is ever stored
    query_param = ""

    @property
    def settings(self) -> set[str]:
        """The keys of a source's table that it reads."""
        return set()

    def keys(self, secret: str) -> list[Key]:
        return text_key(secret)

    def verify(self, request: Request, credentials: Credentials, now: float) -> Key | None:
        """Returns the key that matched, or raises Refused."""
        return None

    def sign(self, request: Request, credentials: Credentials, now: float) -> Request:
        """Returns the request with its proof. The one given may be changed."""
        return request

    def nonce(self, request: Request, credentials: Credentials) -> Nonce | None:
        return None


def missing(what: str) -> Refused:
    return Refused(
        401,
        "missing_signature",
        f"The request has no {what}. Check that the sender has a secret set and that `sender` names it.",
    )


def malformed(message: str) -> Refused:
    return Refused(401, "malformed_signature", message)


def mismatch(*, signs_url: bool = False) -> Refused:
    also = (
        "`public_url` is exactly the URL that the sender calls" if signs_url else "no proxy changes the body"
    )
    return Refused(
        401,
        "bad_signature",
        f"The signature matches no secret. Check that `secrets` has this endpoint's, and that {also}.",
    )


def wrong_token(what: str, setting: str = "secrets") -> Refused:
    return Refused(401, "bad_token", f"The {what} does not match `{setting}`. Set the same at both ends.")
