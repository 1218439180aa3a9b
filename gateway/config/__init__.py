"""The configuration: `gateway.toml` and the environment, checked once at start."""

from gateway.config.loading import Config, load
from gateway.config.notifier import NotifierSettings
from gateway.config.settings import ConsumerSettings, LimitSettings

__all__ = ["Config", "ConsumerSettings", "LimitSettings", "NotifierSettings", "load"]
