"""The configuration file and the two URLs, as people really write them."""

from urllib.parse import parse_qsl, urlsplit

import pytest

from gateway.broker.connecting import parse_url, probe
from gateway.config.loading import TO_VERIFY, load
from gateway.errors import ConfigError
from gateway.store import migrate
from gateway.store.connecting import connection_options

SOURCE = '[sources.shop]\nsender = "shopify"\nsecrets = ["hunter2-hunter2"]\n'
CONSUMER = SOURCE + '[consumers.fulfil]\nhandler = "handlers:fulfil"\nsources = ["shop"]\n'
SHARED = """
    [sources.pay]
    sender = "stripe"
    secrets = ["${PAY_SECRET}"]
    api_key = "${PAY_KEY}"

    [consumers.fulfil]
    handler = "handlers:fulfil"
    sources = ["pay"]
    options = { model = { api_key = "${LLM_KEY}" } }

    [notifier]
    slack_url = "${SLACK_URL}"
"""
ENVIRON = {
    "PAY_SECRET": "whsec_abcdefgh",
    "PAY_KEY": "rk_abcdefgh",
    "LLM_KEY": "llm-abcdefgh",
    "SLACK_URL": "https://chat.example.com/abcdefgh",
}


@pytest.fixture
def read(tmp_path):
    def read(text, environ=None, needs=("*",)):
        path = tmp_path / "gateway.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path, environ=environ or {}, needs=needs)

    return read


@pytest.mark.parametrize(
    ("text", "key", "remedy"),
    [
        ("[source.shop]", "source", 'Did you mean "sources"?'),
        (CONSUMER + "concurency = 2", "consumers.fulfil.concurency", 'Did you mean "concurrency"?'),
        (CONSUMER + 'retention = "3d"', "consumers.fulfil.retention", "top of the file"),
        ("[worker]\nx = 1", "worker.x", "Choose from: drain, lifespan"),
        ('[consumers.a]\nsources = ["internal"]', "consumers.a.handler", "required"),
        (CONSUMER.replace("handlers:", "handlers."), "consumers.fulfil.handler", '"module:function"'),
        (CONSUMER.replace('["shop"]', '["shops"]'), "consumers.fulfil.sources", 'Did you mean "shop"?'),
        (CONSUMER + 'types = "orders/*"', "consumers.fulfil.types", "write a list"),
        (CONSUMER + "types = []", "consumers.fulfil.types", "at least one"),
        (CONSUMER + "types = [1]", "consumers.fulfil.types.0", "in quotes"),
        (CONSUMER + 'limit = "llm"', "consumers.fulfil.limit", "no [limits.llm]"),
        (CONSUMER + 'concurrency = "8"', "consumers.fulfil.concurrency", "without quotes"),
        (CONSUMER + "concurrency = 0", "consumers.fulfil.concurrency", "at least 1"),
        (CONSUMER + "concurrency = 2001", "consumers.fulfil.concurrency", "at most 2,000"),
        (CONSUMER + "jobs_per_message = 1001", "consumers.fulfil.jobs_per_message", "at most 1,000"),
        (CONSUMER + "timeout = 30", "consumers.fulfil.timeout", '"30s"'),
        ('retention = "6M"', "retention", "minutes or months"),
        (CONSUMER + 'timeout = "0s"', "consumers.fulfil.timeout", "more than 0"),
        (CONSUMER + 'when = "body.total > 5"', "consumers.fulfil.when", "backticks"),
        (CONSUMER + 'version_from = "body.v"', "consumers.fulfil", "order_key"),
        (SOURCE + 'return_result = "yes"', "sources.shop.return_result", "true or false"),
        (SOURCE.replace('["hunter2-hunter2"]', '"hunter2-hunter2"'), "sources.shop.secrets", "write a list"),
        (SOURCE.replace("shop]", "internal]"), "sources.internal", "choose another"),
        (SOURCE.replace("shop]", '"my shop"]'), "sources.my shop", "letters, digits"),
        ('[[sources]]\nsender = "none"', "sources", "write a table"),
        ("[limits.llm]\nrate = 10", "limits.llm.rate", '"10/s"'),
        ('[ingress]\nmax_buffered = "5 megs"', "ingress.max_buffered", '"5MB"'),
        ('retention = "6M"', "retention", "minutes or months"),
        ('retention = "${KEEP}"', "retention", "KEEP is not set"),
        ("retention = “3d”", "this is not valid TOML", "line 1"),
        ('retention = "3d"'.encode("utf-16"), "this file is not UTF-8", "Save it as UTF-8"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(read, tmp_path, text, key, remedy):
    with pytest.raises(ConfigError) as raised:
        read(text)
    assert str(raised.value).startswith(f"{tmp_path / 'gateway.toml'}: {key}")
    assert remedy in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_mistakes_are_told_together(read):
    with pytest.raises(ConfigError, match=r"(?s)retention: .*\n.*worker\.drain: "):
        read("retention = 1\n[worker]\ndrain = 1")


def test_a_missing_file_says_how_to_get_one(tmp_path):
    with pytest.raises(ConfigError, match=r"elsewhere\.toml: no such file.*gateway init"):
        load(environ={"GATEWAY_CONFIG": str(tmp_path / "elsewhere.toml")})


@pytest.mark.parametrize(
    ("needs", "variable"),
    [
        (TO_VERIFY, "PAY_SECRET"),
        (["sources.pay.api_key"], "PAY_KEY"),
        (["consumers.*.options"], "LLM_KEY"),
        (["notifier"], "SLACK_URL"),
    ],
)
def test_a_role_needs_its_own_variables_and_no_others(read, needs, variable):
    others = {name: value for name, value in ENVIRON.items() if name != variable}
    for environ in (others, others | {variable: " \n"}):
        with pytest.raises(ConfigError, match=f"variable {variable} is not set"):
            read(SHARED, environ, needs)
    assert read(SHARED, {variable: ENVIRON[variable]}, needs).digest == read(SHARED, needs=[]).digest


@pytest.mark.parametrize("written", ["$SECRET", "${SECRET", "${ SECRET }", "${SECRET:?}", "${A:-${SECRET}}"])
def test_a_miswritten_variable_never_becomes_the_secret(read, written):
    with pytest.raises(ConfigError, match=r"sources\.shop\.secrets: .*\$\{NAME\}"):
        read(SOURCE.replace("hunter2-hunter2", written), {"SECRET": "hunter2"})


@pytest.mark.parametrize(
    ("written", "filled"),
    [
        ("${A}/${A}", "x/x"),
        ("${UNSET:-a:b}", "a:b"),
        ("${UNSET:-}", ""),
        ("${FROM_FILE}/v1", "y/v1"),
        ("${NESTED}", "${A}"),
        ("$${A} $${a.b} $5 $$", "${A} ${a.b} $5 $$"),
        ("$USD", "$USD"),
    ],
)
def test_variables_are_filled_in_once(read, written, filled):
    config = read(CONSUMER + f'options.x = "{written}"', {"A": "x", "FROM_FILE": "y\r\n", "NESTED": "${A}"})
    assert config.consumers["fulfil"].options == {"x": filled}


def test_a_blank_canary_secret_opens_no_source(read):
    assert read('canary_secret = " "').all_sources == {}


def test_a_file_saved_on_windows_means_the_same(read):
    text = CONSUMER + 'options.prompt = """\nSch\u00f6n\nkurz"""\n'
    clean, saved = read(text), read(("# a comment\n" + text).replace("\n", "\r\n").encode("utf-8-sig"))
    assert saved.consumers["fulfil"].options == {"prompt": "Sch\u00f6n\nkurz"}
    assert (saved.digest, saved.consumers, saved.sources) == (clean.digest, clean.consumers, clean.sources)
    assert read(text + "concurrency = 9").digest != clean.digest


def test_units(read):
    for written, seconds in {"250ms": 0.25, "90 s": 90, "1.5m": 90, "6H": 21600, "2w": 1209600}.items():
        assert read(f'retention = "{written}"').retention == seconds
    for written, size in {'"512kB"': 512_000, '"5 MiB"': 5 * 2**20, '"1.5GB"': 15 * 10**8, "77": 77}.items():
        assert read(f"ingress.max_buffered = {written}").ingress.max_buffered == size
    for written, rate in {"10/s": 10, "30 / m": 0.5, "450/15m": 0.5}.items():
        assert read(f'limits.a.rate = "{written}"').limits["a"].rate == rate


def test_secrets_are_redacted_and_not_printed(read):
    config = read(SHARED, ENVIRON | {"GATEWAY_DATABASE_URL": "postgres://me:p%40ss-w0rd@db/app"})
    for secret in [*ENVIRON.values(), "p@ss-w0rd"]:
        assert config.redact(f"refused {secret} at noon") == "refused [hidden] at noon"
        assert secret not in repr(config)
    assert config.redact("amqp://me:other@mq/ for fulfil") == "amqp://me:[hidden]@mq/ for fulfil"


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("postgres://u:p@db/app?sslmode=require&channel_binding=require", {"sslmode": "require"}),
        ("postgresql://u.ref:p@db:6543/app?pgbouncer=true&connection_limit=1", {}),
        ("postgresql://u:p@db/app?options=endpoint%3Dep-1", {"options": "endpoint=ep-1"}),
        ("postgresql://u:p@/app?host=/cloudsql/a:b:c", {"host": "/cloudsql/a:b:c"}),
        ("postgresql://u%40server:p@[::1]:5432/app?ssl=true", {"sslmode": "require"}),
        ("postgresql://u:p@db/app?sslmode=no-verify", {"sslmode": "require"}),
        ("postgresql://u:p@a:5432,b:5433/app", {"target_session_attrs": "read-write"}),
    ],
)
def test_database_urls_keep_what_postgres_understands(url, kept):
    given, used = urlsplit(url), urlsplit(connection_options(url)["dsn"])
    assert (used.netloc, used.path) == (given.netloc, given.path)
    assert dict(parse_qsl(used.query)) == kept | {"application_name": "ackfirst"}


@pytest.mark.parametrize(
    "form",
    [
        "postgres://{login}@{place}?connect_timeout=10&pgbouncer=true&schema=public&channel_binding=prefer\n",
        '"postgresql+asyncpg://{login}@{place}"',
        "jdbc:postgresql://{place}?user={url.username}&password={url.password}",
    ],
)
async def test_a_pasted_database_url_connects(database_url, form):
    url = urlsplit(database_url)
    login, _, host = url.netloc.rpartition("@")
    assert await migrate(form.format(url=url, login=login, place=host + url.path)) == []


@pytest.mark.parametrize("form", ["amqp://{}", "amqp://{}/%2f", "'amqp://{}/%2F?heartbeat=30&locale=en_US'"])
async def test_a_pasted_broker_url_connects(amqp_url, form):
    assert await probe(form.format(urlsplit(amqp_url).netloc), "pasted") == 0


@pytest.mark.parametrize(
    ("parse", "url", "remedy"),
    [
        (connection_options, "host=db password=hunter2", "must look like"),
        (connection_options, "postgres://u:hunter2@db:99999/app", "must look like"),
        *((connection_options, f"postgres://u:hunter2{c}x@db/app", "percent-encoded") for c in "@/?#[]"),
        (connection_options, "postgres://u:hunter2@db/app?sslMode=verify-full", "sslMode is unknown"),
        (connection_options, "postgres://u:hunter2@db/app?sslrootcert=/no.pem", "/no.pem cannot be used"),
        (connection_options, "postgres://u:hunter2@db/app?sslcert=/no.pem", "/no.pem cannot be used"),
        (parse_url, "mq:5672", "must look like"),
        *((parse_url, f"amqp://u:hunter2{c}x@mq/", "percent-encoded") for c in "/?#"),
        (parse_url, "amqp://u:hunter2@mq/?cafile=/ca.pem", "Write amqps://"),
        (parse_url, "amqps://u:hunter2@mq/?no_verify_ssl=false", "0 or 1"),
        (parse_url, f"amqps://u:hunter2@mq/?cafile={__file__}", "Name PEM files"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(parse, url, remedy):
    with pytest.raises(ConfigError, match=r"GATEWAY_\w+_URL") as raised:
        parse(url)
    assert remedy in str(raised.value)
    assert "hunter2" not in str(raised.value)
