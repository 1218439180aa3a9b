import hashlib
import json
import pickle

import jmespath
import pytest

from gateway.expressions import Expression, ExpressionError, Scope, as_text

DATA = {
    "id": 7,
    "zero": 0,
    "total": "12.5",
    "a": {"b": {"c": "deep"}},
    "items": [{"n": 1}, {"n": 2}],
    "x-y": 1,
}
BODY = json.dumps(DATA).encode()


def scope():
    return Scope(BODY, {"x-topic": "orders"}, {"shop": "one"})


@pytest.mark.parametrize(
    "text",
    [
        *[
            "body",
            "body.id",
            "body.a.b.c",
            'body."x-y"',
            "body.missing.deeper",
            "body.id.deeper",
            "body.items.n",
        ],
        *[
            'headers."x-topic"',
            "query.shop",
            "digest",
            "body | a | b",
            "body.items[1].n",
            "body.items[?n > `1`].n",
        ],
        *[
            "[query.shop, body.id]",
            "to_number(body.total) > `10`",
            "body.missing || digest",
            "keys(headers)",
            "@",
        ],
        *["max_by(body.items, &n).n", "body.a.*.c", "{id: body.id}"],
    ],
)
def test_results_are_those_of_the_jmespath_library(text):
    document = {"body": DATA, "headers": {"x-topic": "orders"}, "query": {"shop": "one"}}
    expected = jmespath.search(text, document | {"digest": hashlib.sha256(BODY).hexdigest()})
    assert Expression(text).search(scope()) == expected
    assert pickle.loads(pickle.dumps(Expression(text))).search(scope()) == expected


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("id", "Write body.id"),
        ('body.status == "paid"', "'paid' in single quotes"),
        ("body.paid == true", "`true`"),
        ("headers.x-id", "double quotes"),
        ('headers."X-Id"', 'headers."x-id"'),
        ("headers.authorization", "never kept"),
        ("headers.a.b", "has no fields"),
        ("query.a[0]", "only the body can hold a list"),
        ("query.page == `1`", "to_number()"),
        ("body.total > 100", "backticks"),
        ("body.items.0", "brackets"),
        ("body.a = 'b'", "The operators are"),
        ("lenght(body.items)", "Use length()"),
        ("contains(body.tags)", "takes 2"),
        ("", "not valid JMESPath"),
        pytest.param("(" * 5000 + "body" + ")" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_an_expression_that_can_never_match_names_the_fix(text, remedy):
    with pytest.raises(ValueError) as raised:
        Expression(text)
    assert remedy in str(raised.value)


@pytest.mark.parametrize(
    ("text", "cause"), [("abs(body.total)", "abs() takes number"), ("body.total > `1`", "to_number()")]
)
def test_a_failure_on_one_event_names_the_cause_and_not_the_value(text, cause):
    with pytest.raises(ExpressionError) as raised:
        Expression(text).search(scope())
    assert cause in str(raised.value)
    assert "12.5" not in str(raised.value)


def test_truth_is_jmespaths():
    assert all(Expression(text).matches(scope()) for text in ["body.zero", "body.items", "body.id == `7`"])
    assert not any(
        Expression(text).matches(scope()) for text in ["body.no", "body.items[?n > `5`]", "!body.id"]
    )


def test_the_body_is_parsed_only_when_read(monkeypatch):
    monkeypatch.delattr("gateway.payloads.parse_body")
    assert Expression('[query.shop, headers."x-topic"]').search(scope()) == ["one", "orders"]


@pytest.mark.parametrize("value", [None, "", " \n", [], {}, float("nan"), ["shop", None], {"id": None}])
def test_values_that_name_nothing(value):
    assert as_text(value) is None


def test_values_that_name_something():
    values = [0, False, "0 ", 2**70, ["a", "b"], ["a,b"], 1.5]
    assert list(map(as_text, values)) == ["0", "false", "0 ", str(2**70), '["a","b"]', '["a,b"]', "1.5"]
