import textwrap

import pytest

from tests.support.kit import gateway_config, gateway_postgres  # noqa: F401

SHOP = '[sources.shop]\nsender = "shopify"\nsecrets = ["${A_SECRET_THAT_IS_NOT_SET}"]\n'


@pytest.fixture
def project(gateway, gateway_config):  # noqa: F811
    def write(handlers, settings="", sources=SHOP):
        consumer = '[consumers.main]\nhandler = "handlers:main"\nsources = ["shop", "internal"]\n'
        gateway_config.write_text(sources + consumer + textwrap.dedent(settings))
        gateway_config.with_name("handlers.py").write_text(
            "from gateway import *\n" + textwrap.dedent(handlers)
        )
        return gateway

    return write
