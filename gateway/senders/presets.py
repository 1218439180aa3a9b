"""The table of senders. A new one is an entry here, a sample in samples.json and a row in docs/senders.md."""

from dataclasses import dataclass, replace

from gateway.expressions import Expression
from gateway.senders import batches, handshakes, identities, keys
from gateway.senders.identities import by
from gateway.senders.keys import BASE64, HEX
from gateway.senders.schemes import (
    AdyenItems,
    Basic,
    LinearSignature,
    MailgunToken,
    Scheme,
    Signature,
    StandardSignature,
    Token,
    TwilioSignature,
)

HOUR, DAY = 3600.0, 86400.0
MIB = 2**20


@dataclass(frozen=True)
class Preset:
    scheme: Scheme
    identify: identities.Identify = by(None, None)  # noqa: RUF009 (a function, so nothing mutable is shared)
    # Where `Sender.sign` puts an id and a type, for senders that carry them outside the body.
    id_header: str = ""
    type_header: str = ""
    split: batches.Split | None = None
    greeting: handshakes.Greeting | None = None
    handshake: handshakes.Handshake | None = None
    answer: handshakes.Answer | None = None
    tolerance: float | None = 300.0  # of a signed time, where the scheme has one
    dedupe_for: float = 90 * DAY
    max_body: int = 5 * MIB  # less where the body has to be parsed before it can be verified
    methods: tuple[str, ...] = ("POST", "PUT", "PATCH")
    settings: tuple[str, ...] = ()  # the keys that it reads, beyond those of its scheme
    # The same under other header names. It applies as a whole, so that the id comes from what was signed.
    twin: "Preset | None" = None


def _named_in_headers(scheme: Scheme, id_header: str, type_header: str, max_body: int) -> Preset:
    identify = by(f'headers."{id_header}"', f'headers."{type_header}"')
    return Preset(scheme, identify, id_header, type_header, max_body=max_body)


def _shopify(prefix: str) -> Preset:
    # Its Event-Id is shared by the deliveries of different subscriptions.
    scheme = Signature(f"{prefix}-hmac-sha256", BASE64)
    return _named_in_headers(scheme, f"{prefix}-webhook-id", f"{prefix}-topic", 10 * MIB)


def _standard(prefix: str, twin: Preset | None = None) -> Preset:
    scheme = StandardSignature(
        f"{prefix}-signature",
        BASE64,
        "v1,",
        "{id}.{time}.{body}",
        separator=" ",
        time_header=f"{prefix}-timestamp",
        id_header=f"{prefix}-id",
        key=keys.standard_key,
    )
    return Preset(
        scheme,
        by(f'headers."{prefix}-id"', "body.type"),
        f"{prefix}-id",
        greeting=handshakes.standard_challenge,
        answer=handshakes.standard_answer,
        twin=twin,
    )


_HUB_SIGNATURE = Signature("x-hub-signature-256", HEX, "sha256=")
_GITLAB = Preset(
    Token("x-gitlab-token"), identities.gitlab, "idempotency-key", "x-gitlab-event", max_body=26 * MIB
)
_ARRAY = batches.at(Expression("body"))
_RETRIES_KEEP_THEIR_TIME = 3 * DAY

PRESETS: dict[str, Preset] = {
    "adyen": Preset(
        AdyenItems(),
        identities.adyen,
        split=batches.adyen,
        answer=handshakes.always(handshakes.ADYEN_ACCEPTED),
        max_body=MIB,
    ),
    "adyen_header": Preset(
        Signature("hmacsignature", BASE64, key=keys.hex_key),
        by("digest", "body.type"),
        answer=handshakes.always(handshakes.ADYEN_ACCEPTED),
    ),
    "discord": Preset(
        Signature(
            "x-signature-ed25519",
            signs="{time}{body}",
            time_header="x-signature-timestamp",
            key=keys.ed25519_key,
        ),
        by("digest", "body.event.type"),
        handshake=handshakes.discord_ping,
        answer=handshakes.always(handshakes.NO_CONTENT),
        tolerance=None,
    ),
    "github": _named_in_headers(_HUB_SIGNATURE, "x-github-delivery", "x-github-event", 26 * MIB),
    "gitlab": _GITLAB,
    "gitlab_signed": replace(_GITLAB, scheme=_standard("webhook").scheme, id_header="webhook-id"),
    "hubspot": Preset(
        Signature(
            "x-hubspot-signature-v3",
            BASE64,
            signs="{method}{unescaped_url}{body}{time}",
            time_header="x-hubspot-request-timestamp",
            per_second=1000,
            past_only=True,
        ),
        identities.hubspot,
        split=_ARRAY,
    ),
    "lemon_squeezy": Preset(Signature("x-signature"), identities.lemon_squeezy, type_header="x-event-name"),
    "linear": Preset(
        LinearSignature("linear-signature"), by('headers."linear-delivery"', "body.type"), "linear-delivery"
    ),
    "mailgun": Preset(MailgunToken(), identities.mailgun, tolerance=_RETRIES_KEEP_THEIR_TIME, max_body=MIB),
    "meta": Preset(
        _HUB_SIGNATURE,
        by("digest", "body.object"),
        split=batches.meta,
        greeting=handshakes.meta_challenge,
        settings=("verify_token",),
    ),
    "paddle": Preset(
        Signature("paddle-signature", HEX, "h1=", "{time}:{body}", separator=";", time_prefix="ts="),
        by("body.event_id", "body.event_type"),
        dedupe_for=100 * DAY,  # It can replay an event for 90 days.
    ),
    "sendgrid": Preset(
        Signature(
            "x-twilio-email-event-webhook-signature",
            BASE64,
            signs="{time}{body}",
            time_header="x-twilio-email-event-webhook-timestamp",
            key=keys.ecdsa_key,
        ),
        by("body.sg_event_id", "body.event"),
        split=_ARRAY,
        tolerance=None,
    ),
    "shopify": replace(_shopify("x-shopify"), twin=_shopify("shopify")),
    "slack": Preset(
        Signature(
            "x-slack-signature", HEX, "v0=", "v0:{time}:{body}", time_header="x-slack-request-timestamp"
        ),
        identities.slack,
        greeting=handshakes.slack_ssl_check,
        handshake=handshakes.slack_challenge,
        answer=handshakes.slack_answer,
    ),
    "square": Preset(
        Signature("x-square-hmacsha256-signature", BASE64, signs="{url}{body}"),
        by("body.event_id", "body.type"),
    ),
    "standard_webhooks": _standard("webhook", twin=_standard("svix")),
    "stripe": Preset(
        Signature("stripe-signature", HEX, "v1=", "{time}.{body}", time_prefix="t=", past_only=True),
        by("body.id", "body.type"),
        settings=("api_key", "api_url"),
    ),
    "svix": _standard("svix", twin=_standard("webhook")),
    "telegram": Preset(
        Token("x-telegram-bot-api-secret-token"),
        identities.telegram,
        dedupe_for=3 * DAY,  # Its ids start again after a quiet week, and it retries for a day.
    ),
    "tiktok": Preset(
        Signature("tiktok-signature", HEX, "s=", "{time}.{body}", time_prefix="t="),
        by("digest", "body.event"),
        tolerance=_RETRIES_KEEP_THEIR_TIME,
    ),
    "tiktok_shop": Preset(
        Signature("authorization", signs="{app_key}{body}"), by("body.tts_notification_id", "body.type")
    ),
    "twilio": Preset(
        TwilioSignature(),
        identities.twilio,
        answer=handshakes.always(handshakes.EMPTY_TWIML),
        max_body=MIB,
        methods=("POST", "GET"),
    ),
    "typeform": Preset(
        Signature("typeform-signature", BASE64, "sha256="), by("body.event_id", "body.event_type")
    ),
    "woocommerce": Preset(
        Signature("x-wc-webhook-signature", BASE64, key=keys.html_text_key),
        identities.woocommerce,
        type_header="x-wc-webhook-topic",
        greeting=handshakes.woocommerce_ping,
        dedupe_for=HOUR,  # It never retries, so the same body much later is news: a second deletion, say.
        max_body=10 * MIB,
    ),
    "zoom": Preset(
        Signature("x-zm-signature", HEX, "v0=", "v0:{time}:{body}", time_header="x-zm-request-timestamp"),
        by("digest", "body.event"),
        handshake=handshakes.zoom_challenge,
        tolerance=_RETRIES_KEEP_THEIR_TIME,
    ),
    # The generic senders. A source's own settings complete the first two schemes.
    "hmac": Preset(
        Signature(),
        settings=("header", "algorithm", "encoding", "prefix", "signs", "time_header", "tolerance"),
    ),
    "token": Preset(Token("authorization", "Bearer "), settings=("header", "prefix", "query_param")),
    "basic": Preset(Basic()),
    "none": Preset(Scheme()),
}
