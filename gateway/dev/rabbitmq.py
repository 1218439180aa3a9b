"""A private RabbitMQ: one node, or one node of a cluster."""

import os
import re
import secrets
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gateway.dev.directory import write_private
from gateway.dev.ports import LOOPBACK, free_port, is_listening, release_port
from gateway.dev.processes import Child
from gateway.dev.programs import RABBITMQ
from gateway.dev.server import Server, environment_without
from gateway.errors import GatewayError


@dataclass
class _PortMapper:
    """Erlang's epmd, by which a cluster's nodes and tools find each other. It ends with the last node."""

    port: int = 0
    child: Child | None = None
    nodes: set[str] = field(default_factory=set)


class RabbitMQ(Server):
    """For a cluster, give each node its own `node` name, and the later ones `join=` the running first."""

    name = "RabbitMQ"
    _stop_signal = signal.SIGTERM

    def __init__(
        self,
        directory: str | Path,
        *,
        port: int | None = None,
        settings: Mapping[str, object] | None = None,
        node: str = "rabbit",
        join: "RabbitMQ | None" = None,
    ) -> None:
        super().__init__(directory, port=port, settings=settings)
        self.node = f"{node}@localhost"
        self._join = join
        self._mapper: _PortMapper = join._mapper if join else _PortMapper()
        self._cookie = self.directory / ".erlang.cookie"
        self._distribution_port = 0
        self._alias: Path | None = None

    def ctl(self, *arguments: str, tool: str = "rabbitmqctl") -> str:
        """Run `rabbitmqctl`, or a `tool` such as `rabbitmq-queues`, on this node and return its output."""
        result = subprocess.run(
            [RABBITMQ.require().with_name(tool), "--node", self.node, "--quiet", *arguments],
            env=self._environment(),
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise GatewayError(f"{tool} {arguments[0]} failed:\n{result.stdout}{result.stderr}")
        return result.stdout

    def _launch(self) -> Child:
        program = RABBITMQ.require()
        if self._join:
            self.password = self._join.password
            write_private(self._cookie, self._join._cookie.read_text())
        elif not self._cookie.exists():
            write_private(self._cookie, secrets.token_hex(24))
        self.url = f"amqp://gateway:{self.password}@{LOOPBACK}:{self.port}/"
        self._distribution_port = self._distribution_port or free_port()
        if not self._alias and not re.fullmatch(r"[\w./@-]+", str(self.directory), re.ASCII):
            # RabbitMQ puts its path into shell commands unquoted, and an apostrophe hangs its boot.
            self._alias = Path(tempfile.mkdtemp(prefix="gateway-rabbitmq-")) / "node"
            self._alias.symlink_to(self.directory)
        self._configure()
        self._start_port_mapper()
        return self._spawn("rabbitmq", [program], env=self._environment(), cwd=self.directory)

    def _configure(self) -> None:
        settings: dict[str, object] = {
            "listeners.tcp.1": f"{LOOPBACK}:{self.port}",
            "default_user": "gateway",
            "default_pass": self.password,
            "log.console.level": "warning",
        }
        if self._join:
            settings["cluster_formation.peer_discovery_backend"] = "classic_config"
            settings["cluster_formation.classic_config.nodes.1"] = self._join.node
            settings["cluster_formation.classic_config.nodes.2"] = self.node
        lines = [f"{name} = {value}\n" for name, value in (settings | self.settings).items()]
        write_private(self.directory / "rabbitmq.conf", "".join(lines))
        write_private(self.directory / "enabled_plugins", "[].\n")

    def _start_port_mapper(self) -> None:
        """Left to itself, Erlang would start one that listens on every interface and never ends."""
        mapper = self._mapper
        mapper.nodes.add(self.node)
        if not (mapper.child and mapper.child.running):
            mapper.port = mapper.port or free_port()
            mapper.child = self._spawn("epmd", ["epmd"], env=self._environment(), cwd=self.directory)
            self._wait_until(lambda: is_listening(mapper.port), mapper.child)

    def _environment(self) -> dict[str, str]:
        here = self._alias or self.directory
        return environment_without("RABBITMQ_", "ERL_", "NOTIFY_SOCKET", "XDG_CONFIG_HOME") | {
            "PATH": os.pathsep.join([*map(str, RABBITMQ.folders()), os.defpath]),
            "HOME": str(here),  # where Erlang reads the cookie
            "LC_ALL": "C.UTF-8",
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(self._mapper.port),
            # For every Erlang process, the tools too. Idle schedulers sleep instead of spinning.
            "ERL_AFLAGS": "+fnu +sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false"
            " -kernel inet_dist_use_interface {127,0,0,1}",
            "RUNNING_UNDER_SYSTEMD": "true",  # makes the start script become the node, so `pid` is the node's
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",  # the cores are shared with everything else
            "RABBITMQ_NODENAME": self.node,
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_CONFIG_FILE": str(here / "rabbitmq.conf"),
            "RABBITMQ_CONFIG_FILES": str(here / "conf.d"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(here / "advanced.config"),
            "RABBITMQ_CONF_ENV_FILE": str(here / "rabbitmq-env.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(here / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(here / "data"),
            "RABBITMQ_LOG_BASE": str(here),
            "RABBITMQ_LOGS": "-",
        }

    def _usable(self) -> bool:
        return is_listening(self.port)  # the listener opens as the last step of the boot

    def _release(self) -> None:
        mapper = self._mapper
        mapper.nodes.discard(self.node)
        if mapper.child and not mapper.nodes:
            mapper.child.kill()
            release_port(mapper.port)
            mapper.port = 0
        release_port(self._distribution_port)
        self._distribution_port = 0
        if self._alias:
            self._alias.unlink()
            self._alias.parent.rmdir()
            self._alias = None
        super()._release()
