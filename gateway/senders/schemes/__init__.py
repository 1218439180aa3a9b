"""The ways that senders prove who they are. Each scheme both verifies and signs."""

from gateway.senders.schemes.base import Credentials, Scheme
from gateway.senders.schemes.in_body import AdyenItems, MailgunToken
from gateway.senders.schemes.in_header import LinearSignature, Signature, StandardSignature, TwilioSignature
from gateway.senders.schemes.tokens import Basic, Token

__all__ = [
    "AdyenItems",
    "Basic",
    "Credentials",
    "LinearSignature",
    "MailgunToken",
    "Scheme",
    "Signature",
    "StandardSignature",
    "Token",
    "TwilioSignature",
]
