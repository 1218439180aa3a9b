"""Mistakes in a `[sources.NAME]` table, as the person who made them reads them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from gateway import config
from gateway.errors import ConfigError
from gateway.senders import PRESETS
from tests.senders.signers import signer

SECRET = 'secrets = ["hunter2-hunter2!"]'
HMAC = f'sender = "hmac"\n{SECRET}\nheader = "X-S"'


def load(tmp_path, table):
    (tmp_path / "gateway.toml").write_text(f"[sources.shop]\n{table}\n")
    return config.load(tmp_path / "gateway.toml", environ={})


@pytest.mark.parametrize(
    ("table", "remedy"),
    [
        (f'sender = "strpe"\n{SECRET}', 'Did you mean "stripe"?'),
        (f'sender = "WooCommerce"\n{SECRET}', 'Did you mean "woocommerce"?'),
        (f'sender = "whatsapp"\n{SECRET}', 'Did you mean "meta"?'),
        (f'sender = "qq"\n{SECRET}', "Choose from: adyen, "),
        ('sender = "stripe"', 'secrets = ["${NAME}"]'),
        ('sender = "stripe"\nsecrets = []', 'secrets = ["${NAME}"]'),
        ('sender = "stripe"\nsecrets = [" "]', "this is empty"),
        ('sender = "stripe"\nsecrets = "hunter2"', "write a list"),
        (f'sender = "none"\n{SECRET}', "does not use secrets"),
        (f'sender = "github"\n{SECRET}\ntolerance = "1m"', "does not use tolerance"),
        (f'sender = "stripe"\n{SECRET}\nheader = "X-S"', "does not use header"),
        (f'sender = "tiktok_shop"\n{SECRET}', "Add app_key"),
        (f'sender = "hmac"\n{SECRET}', 'header = "X-Signature"'),
        (f'sender = "hmac"\n{SECRET}\nheader = "X-S: abc"', "name of the header alone"),
        (f'{HMAC}\nalgorithm = "md5"', "'sha256'"),
        (f'{HMAC}\ntime_header = "X-T"', "only if it is signed"),
        (f'{HMAC}\ntolerance = "1m"', "only if it is signed"),
        (f'{HMAC}\nsigns = "{{timestamp}}{{body}}"', "write {body} once"),
        (f"{HMAC}\nid_from = 'headers.\"x-s\"'", "never kept"),
        (f"{HMAC}\nid_from = \"'id'\"", "same for every event"),
        (f'{HMAC}\nid_from = "body.id"\nsplit = "headers"', "list in the body"),
        (f'{HMAC}\nid_from = "headers.id"\nsplit = "body.items"', "same for all items"),
        (f'sender = "meta"\n{SECRET}\nid_from = "query.id"', "same for all items"),
        (f'sender = "token"\n{SECRET}\nquery_param = "t"\nheader = "X-T"', "Keep one"),
        (f'sender = "basic"\n{SECRET}', '"user:password"'),
        (f'sender = "adyen"\n{SECRET}', "the secret is not hexadecimal"),
        ('sender = "adyen"\nsecrets = ["00", "hunter2"]', "secret 2 is not hexadecimal"),
        (f'sender = "discord"\n{SECRET}', "Ed25519 public key"),
        (f'sender = "sendgrid"\n{SECRET}', "verification key"),
        ('sender = "svix"\nsecrets = ["whsec_hunter2!"]', "not base64 after whsec_"),
        ('sender = "svix"\nsecrets = ["whsk_hunter22"]', "private key"),
        (f'sender = "square"\n{SECRET}\npublic_url = "example.com/hook"', "the whole URL"),
    ],
)
def test_a_mistake_names_its_source_and_remedy_and_never_the_secret(tmp_path, table, remedy):
    with pytest.raises(ConfigError) as raised:
        load(tmp_path, table).sender("shop")
    assert "sources.shop" in str(raised.value)
    assert remedy in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_role_that_verifies_nothing_needs_no_secret(tmp_path):
    loaded = load(tmp_path, 'sender = "adyen"\nsecrets = ["${KEY}"]\npublic_url = "${URL}"')
    assert loaded.sources["shop"].secrets == ["${KEY}"]


@pytest.mark.parametrize("kind", ["stripe", "svix", "adyen", "telegram", "discord"])
def test_a_secret_may_bring_a_line_break(kind):
    source = signer(kind)
    assert signer(kind, secrets=[f" {source.table['secrets'][0]}\r\n"]).receive(source.sample()).items


def test_a_sendgrid_key_may_be_pem():
    source = signer("sendgrid")
    [key] = source.table["secrets"]
    pem = f"-----BEGIN PUBLIC KEY-----\n{key[:64]}\n{key[64:]}\n-----END PUBLIC KEY-----\n"
    assert signer("sendgrid", secrets=[pem]).receive(source.sample()).items


def test_limits_come_from_the_preset_unless_set():
    assert signer("github").sender.settings.body_limit > 25 * 2**20
    assert signer("stripe").sender.settings.dedupe_window == 90 * 86400
    assert 2 * 86400 <= signer("telegram").sender.settings.dedupe_window <= 6 * 86400
    settings = signer("github", max_body="1kB", dedupe_for="1m").sender.settings
    assert (settings.body_limit, settings.dedupe_window) == (1000, 60)


def test_cryptography_is_loaded_only_for_public_keys():
    code = "import sys, gateway.senders as s; s.Sender(s.SourceSettings(sender='svix', secrets=['a']))"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'cryptography' not in sys.modules"], check=True)


@pytest.mark.parametrize("name", PRESETS)
def test_the_manual_gives_each_senders_window_and_size_limit(name):
    manual = (Path(__file__).parents[2] / "docs" / "senders.md").read_text()
    window, size = re.search(
        rf"^\| `{name}` \|.*\| (\d+ [hd]) \| (\d+) MiB \|", manual, re.MULTILINE
    ).groups()
    settings = signer(name).sender.settings
    assert signer(name, dedupe_for=window).sender.settings.dedupe_window == settings.dedupe_window
    assert int(size) * 2**20 == settings.body_limit
