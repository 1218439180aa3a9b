"""What the tests, the fault drill and the benchmarks share. Nothing here needs pytest."""

from tests.support.http_server import Answer, HttpServer, Request
from tests.support.process import Process
from tests.support.proxy import Proxy
from tests.support.site import Site
from tests.support.waiting import until

__all__ = ["Answer", "HttpServer", "Process", "Proxy", "Request", "Site", "until"]
