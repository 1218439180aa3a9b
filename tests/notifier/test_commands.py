"""`notify --test`, `notify --dry-run`, `incidents`, and mistakes in the settings."""

import datetime
import ssl
from ipaddress import IPv4Address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gateway.config import load
from gateway.errors import ConfigError
from gateway.notifier.probes import Probe
from tests.support import HttpServer


async def test_test_sends_through_each_channel_and_fails_loudly(desk, inbox):
    await desk.notifier()
    no_database = {"GATEWAY_DATABASE_URL": None}
    result = await desk.site.run("notify", "--test", env=no_database)
    assert (result.returncode, result.stdout) == (0, "email: sent\nslack: sent\n")
    inbox.smtp.refusal = "554 Relay denied"
    result = await desk.site.run("notify", "--test", env=no_database)
    assert result.returncode == 1
    assert "554 Relay denied" in result.stdout
    assert "Alerts would not arrive by email" in result.stderr
    assert (inbox.subjects, inbox.slack_subjects) == (["Test message"], ["Test message"] * 2)


async def test_test_fails_with_no_channel(desk, project):
    desk.site.configure(project)
    result = await desk.site.run("notify", "--test")
    assert result.returncode == 2
    assert "nobody will be told" in result.stderr


async def test_a_dry_run_sends_and_records_nothing(desk, inbox):
    notifier = await desk.notifier()
    await desk.failures()
    result = await desk.site.run("notify", "--dry-run")
    assert result.stdout.startswith("== fulfil fails in step email with SMTPError (told at once)")
    assert (inbox.subjects, inbox.http.requests, await notifier.incidents()) == ([], [], [])


async def test_a_note_goes_in_the_journal(desk):
    await desk.failures()
    await (await desk.notifier()).tick()
    result = await desk.site.run("incidents", 1, "--note", "Renewed the password")
    assert result.stdout.rstrip().endswith("r2  by_hand      Renewed the password")
    result = await desk.site.run("incidents", 2)
    assert (result.returncode, "There is no incident 2" in result.stderr) == (1, True)


MONITOR = '[monitors.m]\nurl = "http://127.0.0.1:1"\n'


@pytest.mark.parametrize(
    ("toml", "remedy"),
    [
        ('[notifier]\nslack_url = "hooks.example/the-secret"', "slack_url: write a URL"),
        ('[notifier]\nslack_url = "https://[the-secret"', "slack_url: write a URL"),
        ('[notifier]\nsmtp_url = "smtp://user:the-secret@host"', "smtp_url needs email_from"),
        ('[notifier]\nemail_to = ["ops@example.com"]', "email_to needs a server"),
        ('[notifier]\nemail_from = "a@example.com, b@example.com"', "write one address"),
        ('[notifier]\ntimezone = "Berlin"', "name of a time zone"),
        ('[notifier]\ntimezone = "Europe"', "name of a time zone"),
        ('[notifier]\ndaily_report = "8am"', "write a cron schedule"),
        ('[notifier]\ndaily_report = "0 8 31 2 *"', "write a cron schedule"),
        (MONITOR + 'action_url = "http://127.0.0.1:1"', "add action_secret"),
        (MONITOR + "max_actions = 3", "no action without action_url"),
        (MONITOR + 'headers = { Token = "the-secret\\nx" }', "one line of ASCII"),
        (MONITOR + 'canary = "fulfil"\nexpect = "ok"', "remove expect"),
        (MONITOR + 'canary = "fulfill"', 'Did you mean "fulfil"'),
        (MONITOR + 'canary = "fulfil"', "canary_secret"),
        (MONITOR + 'ca_file = "absent.pem"', "ca_file: No such file"),
    ],
)
def test_a_mistake_names_its_remedy_and_no_secret(tmp_path, project, toml, remedy):
    (path := tmp_path / "gateway.toml").write_text(project + toml)
    with pytest.raises(ConfigError) as raised:
        Probe(load(path, environ={}), "m")
    assert remedy in str(raised.value)
    assert "the-secret" not in str(raised.value)


def test_other_roles_know_the_channels_without_their_secrets(tmp_path):
    (path := tmp_path / "gateway.toml").write_text(
        '[notifier]\nslack_url = "${SLACK}"\nsmtp_url = "${SMTP:-}"\napprise_urls = ["${PAGER}"]'
    )
    assert load(path, environ={}).notifier.channels == ["slack", "apprise-1"]


async def test_a_check_trusts_a_private_certificate_only_when_told_to(tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=private")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(IPv4Address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "ca.pem").write_bytes(certificate.public_bytes(pem) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem")
    server = HttpServer()
    server._server.socket = tls.wrap_socket(server._server.socket, server_side=True)
    url = f'url = "https://127.0.0.1:{server.port}"'
    (path := tmp_path / "gateway.toml").write_text(
        f'[monitors.a]\n{url}\n[monitors.b]\n{url}\nca_file = "ca.pem"'
    )
    with server:
        assert "CERTIFICATE_VERIFY_FAILED" in await Probe(load(path), "a").check()
        assert await Probe(load(path), "b").check() is None
