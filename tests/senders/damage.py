"""Seeded generators of awkward input. They start from real requests, so as to get past the first check."""

import json

from tests.senders.signers import changed

TEXTS = [
    "",
    " ",
    "\0",
    "\ud83d",
    "é😀",
    "<b>x</b>",
    "x" * 10_000,
    "1",
    "true",
    "%",
    "\r\n",
    "{time}",
    "\\",
    "²",
]
VALUES = [
    None,
    True,
    False,
    0,
    -1,
    2**70,
    10**400,
    1.5,
    1e308,
    float("nan"),
    [],
    {},
    [None],
    [[1]],
    {"id": {}},
    *TEXTS,
]
BODIES = [
    b"",
    b"null",
    b"[]",
    b"{}",
    b"7",
    b'"text"',
    b'{"id": ',
    b"\xff\xfe\x00",
    b'\xef\xbb\xbf{"id": "bom"}',
    b'{"id": NaN, "type": -Infinity}',
    b'{"id": "\\u0000\\ud83d", "type": "\\udc00"}',
    b'{"id": ' + b"9" * 5000 + b"}",
    b"a=1&a=2&b=%E9&%=%zz",
    b"[" * 100_000,
    *(b"[" * depth + b"]" * depth for depth in (300, 980, 1020, 5000)),
    *(b'[{"eventId": 1, "id": ' + b"[" * depth + b"]" * depth + b"}]" for depth in (250, 253, 960, 1020)),
    b'{"id": ' + b'{"a":' * 1000 + b"1" + b"}" * 1001,
]
HEADER_VALUES = [
    "",
    " ",
    ",",
    ";",
    "=",
    "\xff\xe9",
    "\xb2",
    "t=,v1=",
    "t=\xb2,v1=00",
    "v1a,",
    "v1,",
    "v1a,AAAA v1,",
]
HEADER_VALUES += ["9" * 5000, "nan", "-1", "1e999", "sha256=", "Basic ", "Bearer", "<b>x</b>", "a," * 1000]
QUERIES = ["", "&&=", "%", "a=%00&a=%ff", "t=%ED%A0%BD", "bodySHA256=", "hub.mode=subscribe", "a=1&" * 300]
CONTENT_TYPES = [None, "application/json", "application/x-www-form-urlencoded", "text/plain; charset=\xff"]


def damaged_data(random, data):
    """The same JSON, with one value somewhere replaced by one of another shape."""
    if not (data and isinstance(data, dict | list)) or random.random() < 0.12:
        return random.choice(VALUES)
    copy = data.copy()
    key = random.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    copy[key] = damaged_data(random, copy[key])
    return copy


def damaged_body(random, sample):
    if random.random() < 0.25:
        return random.choice(
            [*BODIES, random.randbytes(40), sample.body[: random.randrange(len(sample.body))]]
        )
    data = sample.data
    for _ in range(random.randint(1, 3)):
        data = damaged_data(random, data)
    return json.dumps(data).encode()


def damaged_request(random, request):
    names = [*request.headers, "webhook-challenge", "x-other"]
    return random.choice(
        [
            lambda: changed(request, body=damaged_body(random, request)),
            lambda: changed(request, headers={random.choice(names): random.choice([None, *HEADER_VALUES])}),
            lambda: changed(request, headers={"content-type": random.choice(CONTENT_TYPES)}),
            lambda: changed(request, query=random.choice(QUERIES), method=random.choice(["GET", "POST"])),
        ]
    )()
