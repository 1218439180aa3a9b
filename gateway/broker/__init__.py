"""The only speaker of AMQP. Whatever goes wrong with the broker is raised as `Unavailable`."""

from gateway.broker.connecting import Queues, probe
from gateway.broker.consuming import Message, Subscriber, Subscription
from gateway.broker.inspecting import Inspector
from gateway.broker.publishing import Publisher

__all__ = ["Inspector", "Message", "Publisher", "Queues", "Subscriber", "Subscription", "probe"]
