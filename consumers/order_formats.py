"""An order as Shopify or WooCommerce sends it, reduced to what a confirmation needs."""

import html
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, ConfigDict, Field, ValidationError

from gateway import Fail
from gateway.text import printable

# WooCommerce announces an order as soon as a customer opens the checkout.
_NOT_PLACED = {"auto-draft", "checkout-draft", "draft", "failed", "cancelled", "trash"}

# WooCommerce writes "Salt &amp; Pepper".
Line = Annotated[str, AfterValidator(lambda text: printable(" ".join(html.unescape(text).split()), 254))]


def _from(*paths: str, **options: Any) -> Any:
    """A field that is read from the first of `paths` that exists: Shopify's, then WooCommerce's."""
    return Field(validation_alias=AliasChoices(*(AliasPath(*path.split(".")) for path in paths)), **options)


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True)


class Item(_Part):
    name: Line = _from("name", "title")
    quantity: Decimal = Field(ge=0, max_digits=12)


class Order(_Part):
    id: str = Field(pattern=r"^[\w/:.-]{1,100}$")
    number: Line = _from("name", "number", "order_number", "id")
    status: str | None = None
    email: Line | None = _from("email", "contact_email", "billing.email", default=None)
    first_name: Line | None = _from("customer.first_name", "billing.first_name", default=None)
    total: Decimal = _from("total_price", "total", ge=0, max_digits=24)
    currency: str = Field(pattern="^[A-Za-z]{3}$")
    items: list[Item] = _from("line_items", min_length=1)

    @property
    def label(self) -> str:
        return f"#{self.number}" if self.number.isdigit() else self.number


def why_not_placed(data: Any) -> str | None:
    status = data.get("status") if isinstance(data, dict) else None
    return f"the order's status is {status}" if isinstance(status, str) and status in _NOT_PLACED else None


def read_order(data: Any) -> Order:
    """Raises Fail, since the same event will never be a better order."""
    if not isinstance(data, dict):
        raise Fail("Not a Shopify or WooCommerce order: the body is not a JSON object")
    try:
        return Order.model_validate(data)
    except ValidationError as error:
        mistakes = [f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors()[:5]]
        raise Fail(f"Not a valid Shopify or WooCommerce order. {'; '.join(mistakes)}") from None
