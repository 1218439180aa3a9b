import httpx2
import pytest

from gateway import outbound


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "120"}, 120),
        ({"Retry-After": " 1.5 "}, 1.5),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:30 GMT", "Date": "Wed, 21 Oct 2015 07:28:00 GMT"}, 30),
        ({"Retry-After": "Wed Oct 21 07:28:30 2015"}, 0),
        *[({"Retry-After": value}, None) for value in ["", "-1", "nan", "inf", "soon", "1e9", "."]],
        ({}, None),
    ],
)
def test_retry_after(headers, seconds):
    assert outbound.retry_after(httpx2.Response(429, headers=headers)) == seconds


def test_a_description_is_one_short_line_without_the_urls_secrets():
    request = httpx2.Request("POST", "https://me:password@example.com/secret-path?token=secret")
    response = httpx2.Response(400, content=b"no\n\x1bway " + b"x" * 10_000, request=request)
    text = outbound.describe(response)
    assert text.startswith("example.com answered 400 Bad Request: no \\u001bway xxx")
    assert len(text) < 400
