import asyncio
import json

import pytest

from gateway.dev import free_port, sending, standins
from gateway.errors import ConfigError, GatewayError
from gateway.senders import PRESETS, Sender, SourceSettings

CONFIG = """
    [sources.shop]
    sender = "shopify"
    secrets = ["${SHOP_SECRET}"]

    [sources.other]
    sender = "stripe"
    secrets = ["${OTHER_SECRET}"]
"""


async def test_the_command(site, tmp_path):
    site.configure(CONFIG)
    site.env["SHOP_SECRET"] = "the right secret"
    serve = await site.start("serve", env={"OTHER_SECRET": "whsec_other"})
    (tmp_path / "order.json").write_bytes(body := b'\xef\xbb\xbf{"id": 1}\r\n')

    def send(*arguments, **options):
        return site.run("send", *arguments, "--url", serve.url, **options)

    file, piped, forged, unknown, away = await asyncio.gather(
        send("shop", "order.json", "--id", "a", "--type", "orders/paid", "--times", 2),
        send("shop", "-", "--id", "b", input="{,}"),
        send("shop", env={"SHOP_SECRET": "a wrong secret"}),
        send("shpo"),
        site.run("send", "shop", "--url", f"127.0.0.1:{free_port()}"),
    )
    assert [json.loads(line.split("  ")[1])["duplicate"] for line in file.stdout.splitlines()] == [
        False,
        True,
    ]
    rows = await site.fetch("SELECT event_id, type, body FROM gateway.events ORDER BY event_id")
    assert [tuple(row) for row in rows] == [("a", "orders/paid", body), ("b", "orders/create", b"{,}")]
    assert file.stderr == "" and "is not JSON" in piped.stderr and "line 1 column 2" in piped.stderr
    assert (file.returncode, piped.returncode, forged.returncode, forged.stdout[:3]) == (0, 0, 1, "401")
    assert 'Did you mean "shop"?' in unknown.stderr
    assert "Is `gateway dev` or `gateway serve` running there?" in away.stderr


async def test_every_sender_that_can_sign_is_accepted(site):
    """With a made-up secret, as under `gateway dev`. Those that sign their URL also try `public_url`."""
    extras = {"hmac": 'header = "X-Signature"', "tiktok_shop": 'app_key = "key"'}
    tables = {name: (name, extras.get(name, "")) for name in PRESETS.keys() - {"discord", "sendgrid"}}
    for name in ("twilio", "square", "hubspot"):
        tables[f"public_{name}"] = (name, f'public_url = "https://example.com/in/{name}?a=b"')
    tables["in_query"] = ("token", 'query_param = "key"')
    site.configure(
        "\n".join(
            f'[sources.{name}]\nsender = "{sender}"\n{extra}\n'
            + ("" if sender == "none" else f'secrets = ["{standins.new_secret(sender)}"]')
            for name, (sender, extra) in tables.items()
        )
    )
    serve, config = await site.start("serve"), site.config()
    for name in tables:
        url = sending.hook_url(serve.url, name)
        (answer,) = await sending.post(url, sending.signed(config.sender(name), url, None))
        assert answer.status == 200, (name, answer)
    assert await site.fetchval("SELECT count(DISTINCT source) FROM gateway.events") == len(tables)


def test_an_id_that_a_file_contradicts_is_not_silently_ignored():
    stripe = Sender(SourceSettings(sender="stripe", secrets=["whsec_test"]))
    with pytest.raises(GatewayError, match="from its body, where it is 'evt_1'"):
        sending.signed(stripe, sending.DEFAULT_URL, b'{"id": "evt_1"}', "evt_2")


@pytest.mark.parametrize(
    "address", ["http://host:1", "host:1", " http://host:1/ ", "http://host:1/hooks/shop/"]
)
def test_an_address_as_people_type_it(address):
    assert sending.hook_url(address, "shop") == "http://host:1/hooks/shop"


@pytest.mark.parametrize("address", ["ftp://host", "http://", "host:port", "http://[::1"])
def test_what_is_no_address(address):
    with pytest.raises(ConfigError, match="like this"):
        sending.hook_url(address, "shop")


def test_a_web_page_is_named_and_not_printed():
    answer = sending.Answer(404, "<!DOCTYPE html>\n<html>", 0.002)
    assert str(answer).startswith("404 in 2 ms  A web page answered, so this is the console")
