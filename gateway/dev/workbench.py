"""What `gateway dev` provides around the roles: servers, an SMTP sink and the environment that names them."""

import json
import os
import secrets
from collections import deque
from contextlib import ExitStack
from email.message import EmailMessage
from functools import partial

from gateway.config import Config, load
from gateway.config.loading import TO_VERIFY, locate
from gateway.dev import install, screen, standins
from gateway.dev.directory import claim, write_private
from gateway.dev.postgres import Postgres
from gateway.dev.processes import end_orphans
from gateway.dev.programs import POSTGRES, RABBITMQ
from gateway.dev.rabbitmq import RabbitMQ
from gateway.dev.server import Server
from gateway.dev.smtp import SmtpSink
from gateway.errors import GatewayError

DATABASE, BROKER, TOKEN = "GATEWAY_DATABASE_URL", "GATEWAY_AMQP_URL", "GATEWAY_CONSOLE_TOKEN"
say = partial(screen.say, "dev")


class Workbench:
    """Holds `.gateway/` beside the configuration. Whatever it starts, `stack` stops."""

    def __init__(self, stack: ExitStack, ingress_url: str) -> None:
        self._stack = stack
        self._given = {name: value for name, value in os.environ.items() if value or "GATEWAY_" not in name}
        self.path = locate()[0]
        load(self.path, environ=self._given)  # A folder that is no project is left untouched.
        self.directory = self.path.absolute().parent / ".gateway"
        stack.enter_context(claim(self.directory))
        end_orphans(self.directory)
        (self.directory / ".gitignore").write_text("*\n")
        # Other commands read this file, so it is there only while what it names is running.
        self._shared = self.directory / "env.json"
        self._shared.unlink(missing_ok=True)
        stack.callback(self._shared.unlink, missing_ok=True)
        self._emails: deque[EmailMessage] = deque()
        stack.callback(self.show_emails)
        self.sink = stack.enter_context(SmtpSink(self._emails.append))
        self.servers: list[Server] = []
        self.made_up: set[str] = set()  # the secrets that no real sender knows
        self._supplied = {"GATEWAY_URL": ingress_url}
        if TOKEN not in self._given:
            self._supplied[TOKEN] = self._kept(TOKEN, secrets.token_urlsafe(24))

    @property
    def environ(self) -> dict[str, str]:
        return self._given | self._supplied

    @property
    def is_private(self) -> bool:
        return DATABASE not in self._given and BROKER not in self._given

    def configure(self) -> Config:
        """Read the configuration as the roles will, standing in for what is not set."""
        config = load(self.path, environ=self.environ)
        for name, secret in standins.unset_secrets(config).items():
            self._supplied[name] = self._kept(name, secret)
            self.made_up.add(self._supplied[name])
            say(f"{name} is not set. Using a made-up secret, with which `gateway send` signs.")
        if mail := standins.unset_mail(config, self.sink.url):
            self._supplied |= mail
            say(f"Not set: {', '.join(mail)}. Email is shown here and not delivered.")
        needs = [*TO_VERIFY, "consumers.*.options", "notifier", "monitors"]
        return load(self.path, environ=self.environ, needs=needs)

    def start_servers(self, *, broker: bool) -> None:
        self._supplied |= {name: self._given[name] for name in (DATABASE, BROKER) if name in self._given}
        if DATABASE in self._given:
            # A private broker would hand out a shared database's jobs to nobody but us.
            say(f"Using {DATABASE}, and {BROKER if BROKER in self._given else 'no RabbitMQ'}.")
            return
        broker = broker and BROKER not in self._given
        try:
            install.ensure([POSTGRES, RABBITMQ] if broker else [POSTGRES], say)
        except GatewayError as error:
            if not POSTGRES.find():
                raise
            say(f"Going on without RabbitMQ: workers will find their jobs in Postgres.\n{error}", "yellow")
            broker = False
        self._supplied[DATABASE] = self._start(Postgres(self.directory / "postgres"))
        if broker:
            self._supplied[BROKER] = self._start(RabbitMQ(self.directory / "rabbitmq"))

    def share(self) -> None:
        """Let commands in another terminal find all this."""
        write_private(self._shared, json.dumps(self._supplied, indent=2))

    def show_emails(self) -> None:
        """They wait for this call, so that each is shown after the event that caused it."""
        while self._emails:
            screen.show_email(self._emails.popleft())

    def _start(self, server: Server) -> str:
        say(f"Starting a private {server.name} in {os.path.relpath(server.directory)}")
        self._stack.callback(server.stop)
        self.servers.append(server.start())
        return server.url

    def _kept(self, name: str, new: str) -> str:
        """The same value in every run, so that a bookmark or a script goes on working."""
        file = self.directory / "secrets.json"
        kept: dict[str, str] = json.loads(file.read_bytes()) if file.exists() else {}
        if name not in kept:
            kept[name] = new
            write_private(file, json.dumps(kept, indent=2))
        return kept[name]
