"""The commands' output, questions and exit codes."""

import json
import subprocess
import sys

import pytest

from gateway.dev import free_port

BIG = ["9007199254740992", "9007199254740993", "18446744073709551617"]


async def test_big_ids_keep_every_digit(desk):
    await desk.receive(*(b'{"id": %s, "total": 1.10}' % each.encode() for each in BIG))
    listed = await desk.cli("events")
    assert [line.split()[3] for line in listed.stdout.splitlines()[1:]] == BIG[::-1]
    for each in BIG:
        assert f'"id": {each},\n  "total": 1.10' in (await desk.cli("show", "shop", each)).stdout
        (event,) = json.loads((await desk.cli("show", "shop", each, "--json")).stdout)["events"]
        assert (event["event_id"], event["data"]["id"]) == (each, int(each))


async def test_any_stored_event_can_be_listed_shown_and_found_by_its_printed_id(desk):
    bodies = [
        rb'{"id": "nul\u0000 \ud83d", "note": "\u0000\ud83d"}',
        rb'{"id": "[bold]x[/bold] :smile: [/oops]", "type": "\u001b[2J"}',
        b'{"id": "%s"}' % (b"0123456789" * 1000),
        b'\xef\xbb\xbf{"id": "bom", "n": NaN}',
        b"[" * 5000,
        b"\x1b[2J\x00\xff no JSON",
        b"",
    ]
    await desk.receive(*bodies)
    await desk.fail(message="[/red]", kind="[b]")
    rows = json.loads((await desk.cli("events", "--json")).stdout)["events"]
    for row, body in zip(rows[::-1], bodies, strict=True):
        shown = await desk.cli("show", "shop", row["event_id"])
        assert row["event_id"] in shown.stdout and "[b] in email: [/red]" in shown.stdout
        assert not {"\x1b", "\x00"} & set(shown.stdout)
        assert json.loads((await desk.cli("show", "shop", row["event_id"], "--json")).stdout)["events"]
        assert (await desk.cli("show", "shop", row["event_id"], "--body")).stdout_bytes == body
    assert "[bold]x[/bold] :smile: [/oops]" in (await desk.cli("events")).stdout
    assert "[/red]" in (await desk.cli("status")).stdout


async def test_an_action_asks_first_and_is_recorded(desk):
    await desk.receive("a", "b")
    await desk.fail()
    for arguments, answer, exit_code in [(["--dry-run"], "", 0), ([], "n\n", 1), ([], "", 1)]:
        result = await desk.cli("retry", *arguments, input=answer)
        assert result.exit_code == exit_code
        assert "To retry: 2 jobs of 2 events" in result.stdout and "othing was changed" in result.output
    assert await desk.claim() == []

    assert "Retried 1 job of 1 event." in (await desk.cli("retry", "--id", "a", input="y\n")).stdout
    assert json.loads((await desk.cli("retry", "--yes", "--json")).stdout)["action"]["jobs"] == 1
    assert "Nothing to retry" in (await desk.cli("retry")).stdout
    assert [
        row["event_id"]
        for row in json.loads((await desk.cli("events", "--unfinished", "--json")).stdout)["events"]
    ] == ["b", "a"]
    *_, first = (await desk.cli("actions")).stdout.splitlines()
    assert "(CLI)  Retried 1 job of 1 event  id a" in first


async def test_mistakes_have_an_exit_code_and_name_the_cause(desk):
    await desk.receive("a")
    for arguments, exit_code, cause in [
        (["show", "shop", "b"], 1, "shop has no event with the id b"),
        (["erase", "--yes"], 2, "No filter says what to erase"),
        (["erase", "--yes", "--id", ""], 2, "id is empty"),
        (["cancel", "--yes", "--source", "shop", "--source", "crm"], 2, "given twice"),
        (["replay", "--missing", "--source", "shop"], 2, "Name the consumer"),
        (["pause", "fulfill"], 2, 'Did you mean "fulfil"'),
        (["events", "--since", "yesterday"], 2, "must be an age"),
        (["events", "--limit", "999999"], 2, "up to 10,000"),
        (["console"], 2, "GATEWAY_CONSOLE_TOKEN"),
    ]:
        result = await desk.cli(*arguments)
        assert (result.exit_code, result.stdout) == (exit_code, ""), arguments
        assert cause in result.stderr
    assert await desk.states() == {"a": "waiting"}
    away = {"GATEWAY_DATABASE_URL": f"postgresql://u:p4ssword@127.0.0.1:{free_port()}/d"}
    result = await desk.cli("status", env=away)
    assert result.exit_code == 3 and "p4ssword" not in result.output


@pytest.mark.parametrize(("words", "offered"), [("pause f", "fulfil"), ("retry --source s", "shop")])
async def test_the_shell_completes_names(desk, words, offered):
    env = {
        "_GATEWAY_COMPLETE": "bash_complete",
        "COMP_WORDS": f"gateway {words}",
        "COMP_CWORD": len(words.split()),
    }
    assert (await desk.site.run(env=env)).stdout == f"plain,{offered}\n"


def test_help_imports_nothing_heavy():
    heavy = "{'asyncio', 'asyncpg', 'pydantic', 'rich', 'starlette', 'jinja2'}"
    program = f"import sys, gateway.cli; print(sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
