import datetime
import ipaddress
import socket
import ssl
from contextlib import contextmanager
from email.message import EmailMessage

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gateway import mail
from gateway.dev import SmtpSink, free_port


def letter():
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "shop@example.com", "header@example.com", "Grüße"
    message.set_content("Hello")
    return message


@pytest.fixture
def certificate(tmp_path):
    """A file with a self-signed certificate for 127.0.0.1, and its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    path = tmp_path / "server.pem"
    path.write_bytes(
        signed.public_bytes(pem) + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    return path


@contextmanager
def server_with_login(certificate=None, tls=None):
    sink, logins = SmtpSink(), []

    def authenticator(server, session, envelope, mechanism, login):
        logins.append((login.login, login.password))
        return AuthResult(success=True)

    options = {"authenticator": authenticator, "auth_require_tls": False, "ready_timeout": 60}
    if tls:
        options[tls] = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        options[tls].load_cert_chain(certificate)
    controller = Controller(sink, "127.0.0.1", sink.port, server_hostname="localhost", **options)
    controller.start()
    try:
        yield sink, logins
    finally:
        controller.stop()


async def test_it_goes_to_the_recipients_and_not_to_the_headers(smtp):
    await mail.send(smtp.url, letter(), ["a@example.com", "b@example.com"])
    assert smtp.recipients == [["a@example.com", "b@example.com"]]
    assert smtp.messages[0]["Subject"] == "Grüße"


@pytest.mark.parametrize(("scheme", "tls"), [("smtp", "tls_context"), ("smtps", "ssl_context")])
async def test_a_password_goes_only_to_a_verified_server(certificate, monkeypatch, scheme, tls):
    with server_with_login(certificate, tls) as (sink, logins):
        url = f"{scheme}://me%40example.com:p%2Fw@127.0.0.1:{sink.port}"
        with pytest.raises(mail.MailError, match="certificate"):
            await mail.send(url, letter(), ["a@example.com"])
        assert logins == []
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        await mail.send(url, letter(), ["a@example.com"])
    assert logins == [(b"me@example.com", b"p/w")]
    assert len(sink.messages) == 1


async def test_a_password_is_not_sent_in_the_clear():
    with server_with_login() as (sink, logins), pytest.raises(mail.MailError, match="only over TLS"):
        await mail.send(f"smtp://me:password@127.0.0.1:{sink.port}", letter(), ["a@example.com"])
    assert logins == sink.messages == []


@pytest.mark.parametrize("recipients", [["gone@example.com"], ["a@example.com", "gone@example.com"]])
async def test_a_refused_recipient_is_an_error(recipients):
    class Picky(SmtpSink):
        async def handle_RCPT(self, server, session, envelope, address, options):
            if address.startswith("gone"):
                return "550 No such user"
            envelope.rcpt_tos.append(address)
            return "250 OK"

    with Picky() as sink, pytest.raises(mail.MailError, match="550 No such user") as caught:
        await mail.send(sink.url, letter(), recipients)
    assert caught.value.refused == {"gone@example.com": 550}
    assert len(sink.messages) == len(recipients) - 1


async def test_servers_that_refuse_are_silent_or_are_away(smtp):
    smtp.refusal = "451 Try later"
    with pytest.raises(mail.MailError, match="451 Try later"):
        await mail.send(smtp.url, letter(), ["a@example.com"])
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(mail.MailError, match="no answer"):
        await mail.send(f"smtp://127.0.0.1:{silent.getsockname()[1]}", letter(), ["a@b.c"], timeout=0.1)
    with pytest.raises(mail.MailError, match="Cannot send email through"):
        await mail.send(f"smtp://127.0.0.1:{free_port()}", letter(), ["a@example.com"])


@pytest.mark.parametrize(
    "url", ["", "host:25", "http://host", "smtp://me:hunter2/x@host", "smtp://hunter2@host"]
)
def test_a_bad_url_is_explained_and_not_repeated(url):
    with pytest.raises(ValueError, match="looks like") as caught:
        mail.MailServer.at(url)
    assert "hunter2" not in str(caught.value)
