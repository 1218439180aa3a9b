"""`gateway check` finds what would go wrong, and names the fix."""

import json
from urllib.parse import urlsplit

from gateway.dev import Postgres, free_port
from gateway.store import migrate
from gateway.store.diagnosis import Server
from gateway.views import findings
from tests.operations.desk import consumer
from tests.support import until
from tests.support.databases import connect

HANDLERS = "print('noise')\nasync def handle(job): ..."


def said(result, level):
    found = json.loads(result.stdout)["findings"]
    return [f"{each['topic']}: {each['text']} {each['fix']}" for each in found if each["level"] == level]


async def test_a_sound_project_saved_on_windows_passes_and_wakes_nobody(desk, amqp_url, smtp, http_server):
    notifier = f"""[notifier]
        slack_url = "{http_server.url}/a-secret-path"
        smtp_url = "{smtp.url}"
        email_from = "a@example.com"
        email_to = ["b@example.com"]"""
    desk.configure(consumer("fulfil") + notifier, HANDLERS)
    desk.site.path.write_text(desk.site.path.read_text(), "utf-8-sig", newline="\r\n")
    result = await desk.site.run("check", "--json", env={"GATEWAY_AMQP_URL": amqp_url, "no_proxy": "*"})
    assert (result.returncode, said(result, "error")) == (0, [])
    topics = [line.partition(":")[0] for line in said(result, "ok")]
    assert topics == ["configuration", "handlers", "postgres", "durability", "rabbitmq", *["alerts"] * 3]
    assert "a-secret-path" not in result.stdout
    assert (smtp.messages, http_server.requests) == ([], [])


async def test_every_fault_is_found_in_one_run(desk):
    desk.configure(consumer("removed"))
    await desk.receive("a")
    closed = f"127.0.0.1:{free_port()}"
    toml = consumer("fulfil") + '[sources.crm]\nsender = "github"\nsecrets = ["${CRM_SECRET}"]\n'
    desk.configure(toml + f'[notifier]\nslack_url = "http://{closed}/hook"', "async def handel(job): ...")
    await desk.site.fetch("ALTER TABLE gateway.steps SET UNLOGGED")
    await desk.site.fetch(
        f"ALTER DATABASE {urlsplit(desk.site.database_url).path[1:]} SET synchronous_commit = off"
    )

    result = await desk.site.run(
        "check", "--json", env={"GATEWAY_AMQP_URL": f"amqp://u:p4ssword@{closed}/", "no_proxy": "*"}
    )
    assert result.returncode == 2
    fixes = [
        "CRM_SECRET is not set",
        'Did you mean "handel"',
        "SET LOGGED",
        "gateway cancel --consumer removed",
    ]
    for error, fix in zip(
        said(result, "error"), [*fixes, "GATEWAY_AMQP_URL", "server for slack"], strict=True
    ):
        assert fix in error
    warnings = "\n".join(said(result, "warning"))
    assert "synchronous_commit is off" in warnings and "No consumer takes the source crm" in warnings
    assert "p4ssword" not in result.stdout + result.stderr


async def test_a_database_without_the_schema_and_a_broken_file(desk, empty_database_url):
    desk.configure("")
    result = await desk.cli("check", env={"GATEWAY_DATABASE_URL": empty_database_url})
    assert result.exit_code == 4 and "gateway migrate" in result.stdout
    desk.configure('[monitors.up]\nurl = "http://127.0.0.1/unused"\ncanary = "absent"')
    assert "there is no [consumers.absent]" in (await desk.cli("check")).stdout
    desk.site.path.write_text("")
    assert "has no source" in (await desk.cli("check")).stdout
    desk.site.path.write_text("retension = '3d'")
    result = await desk.cli("check")
    assert result.exit_code == 2 and 'Did you mean "retention"' in result.stdout


async def test_a_real_standby_is_called_asynchronous_and_is_no_place_to_write(desk, tmp_path):
    desk.configure("")
    with Postgres(tmp_path / "primary") as primary:
        await migrate(primary.url)
        async with connect(primary.url) as owner:
            await owner.execute(
                "CREATE ROLE app LOGIN PASSWORD 'app'; GRANT USAGE ON SCHEMA gateway TO app;"
                "GRANT ALL ON ALL TABLES IN SCHEMA gateway TO app; REVOKE DELETE ON gateway.jobs FROM app"
            )
            with Postgres(tmp_path / "standby").follow(primary) as standby:
                await until(lambda: owner.fetchval("SELECT count(*) FROM pg_stat_replication"))
                unprivileged = f"postgresql://app:app@127.0.0.1:{primary.port}/postgres"
                result = await desk.cli("check", "--json", env={"GATEWAY_DATABASE_URL": unprivileged})
                assert "Replication is asynchronous" in " ".join(said(result, "warning"))
                assert "may not change the tables jobs." in said(result, "error")[0]
                result = await desk.cli("check", env={"GATEWAY_DATABASE_URL": standby.url})
                assert result.exit_code == 4 and "Postgres is read-only" in result.stdout


def test_what_replication_does_to_the_promise():
    alone = Server("15", "on", True, False, 0, 0, False, True, 100, 5, [], [])

    def told(**changes):
        server = alone._replace(**changes)
        return " ".join(
            finding.text for finding in (*findings.of_server(server), *findings.of_durability(server))
        )

    assert told() == told(standbys=1, names_standbys=True) == ""
    assert "asynchronous" in told(standbys=1, names_standbys=True, synchronous_commit="local")
    assert "waiting for a synchronous standby" in told(names_standbys=True)
    assert "power cut" in told(full_page_writes=False)
