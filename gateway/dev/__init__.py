"""Everything on one machine: private servers for `gateway dev`, the tests and the fault drill."""

from gateway.dev.ports import free_port, release_port
from gateway.dev.postgres import Postgres
from gateway.dev.rabbitmq import RabbitMQ
from gateway.dev.smtp import SmtpSink

__all__ = ["Postgres", "RabbitMQ", "SmtpSink", "free_port", "release_port"]
