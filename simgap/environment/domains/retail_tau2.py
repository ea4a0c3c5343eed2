"""Retail under tau2 rules: nearly the same tools, in other words. `retail.py` marks where they behave otherwise."""

from typing import Annotated

from simgap._util.jsontext import Record
from simgap.environment.database import Database, Tables
from simgap.environment.domain import BenchmarkDomain, Result
from simgap.environment.domains import common, retail
from simgap.environment.rules import TAU2 as RULES
from simgap.environment.tools import Refusal, tool

# An order is shown with these even before it has them.
_OPTIONAL_FIELDS = (
    "cancel_reason", "exchange_items", "exchange_new_items", "exchange_payment_method_id",
    "exchange_price_difference", "return_items", "return_payment_method_id",
)  # fmt: skip


@tool
def get_item_details(db: Tables, item_id: Annotated[str, "An item's id, which is not a product's id."]) -> Record:
    """Look up one variant's options, price and availability."""
    for product in db["products"].values():
        if item_id in product["variants"]:
            return dict(product["variants"][item_id])
    raise Refusal("item not found")


class _Tau2Retail(BenchmarkDomain):
    def refusal_text(self, tool: str, refusal: Refusal) -> str:
        text, exchanging = str(refusal), tool == retail.exchange_delivered_order_items.name
        if isinstance(refusal, retail.UnknownVariant):
            return "Variant not found"
        if isinstance(refusal, retail.ItemNotHeld):
            return f"Number of {text}." if exchanging else text
        if text.startswith("payment method should be"):
            return "Payment method should be the original payment method"
        return text[0].upper() + text[1:] + ("." if exchanging and text.startswith("the number") else "")

    def run(self, db: Database, name: str, arguments: Record | None) -> Result:
        result = super().run(db, name, arguments)
        if isinstance(result.value, dict) and "order_id" in result.value:
            return Result(result.value | {field: result.value.get(field) for field in _OPTIONAL_FIELDS})
        return result


TAU2 = _Tau2Retail(
    RULES,
    (
        *(one for one in retail.TAU1.tools.values() if one is not common.think),
        get_item_details,
        *retail.TAU1.policy_rules,
    ),
    retail.TAU1.facts,
    retail.TAU1.tables,
)
