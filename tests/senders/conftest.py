from contextlib import AsyncExitStack

import pytest

from tests.senders.ingress import running


@pytest.fixture
async def serve(tmp_path, database_url):
    """`await serve(shop=signer("shopify"))` gives an `Ingress` with those sources."""
    async with AsyncExitStack() as stack:

        async def serve(**signers):
            tables = {name: signer.table for name, signer in signers.items()}
            return await stack.enter_async_context(running(tmp_path, database_url, tables))

        yield serve
