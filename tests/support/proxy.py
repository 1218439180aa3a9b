"""A TCP proxy that takes a shared server away from one test only."""

import asyncio
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from gateway.dev import free_port, release_port


class Proxy:
    """`url` is `server_url` by way of the proxy. It runs in its own thread, so no method is awaited."""

    def __init__(self, server_url):
        self._target = urlsplit(server_url)
        self.port = free_port()
        credentials, at, _ = self._target.netloc.rpartition("@")
        self.url = self._target._replace(netloc=f"{credentials}{at}127.0.0.1:{self.port}").geturl()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._listener = None
        self._flowing = asyncio.Event()
        self._links = set()

    def cut(self):
        """Drop every connection and refuse new ones, as a crashed server does."""
        self._run(self._cut())

    def blackhole(self):
        """Keep connections open, and take new ones, but pass nothing on, as a dead network does."""
        self._run(self._listen(flowing=False))

    def restore(self):
        """Work again. What a blackhole held up arrives late, as TCP would deliver it."""
        self._run(self._listen(flowing=True))

    def __enter__(self):
        self._thread.start()
        self.restore()
        return self

    def __exit__(self, *exception):
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        release_port(self.port)

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self, flowing):
        if flowing:
            self._flowing.set()
        else:
            self._flowing.clear()
        if not self._listener:
            self._listener = await asyncio.start_server(self._accept, "127.0.0.1", self.port)

    async def _cut(self):
        if self._listener:
            self._listener.close()
            self._listener = None
        await asyncio.sleep(0)  # a link cancelled before its first step would not close its socket
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    def _accept(self, reader, writer):
        if not self._listener:
            writer.transport.abort()
            return
        link = self._loop.create_task(self._link(reader, writer))
        self._links.add(link)
        link.add_done_callback(self._links.discard)

    async def _link(self, from_client, to_client):
        writers = [to_client]
        try:
            with suppress(OSError):
                await self._flowing.wait()
                from_server, to_server = await asyncio.open_connection(
                    self._target.hostname, self._target.port
                )
                writers.append(to_server)
                await asyncio.gather(self._pump(from_client, to_server), self._pump(from_server, to_client))
        finally:
            for writer in writers:
                writer.transport.abort()

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()
