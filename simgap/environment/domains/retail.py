"""The retail domain. Each tool is its checks, in the reference's order, then its effect."""

from typing import Annotated, Literal, get_args

from simgap._util.jsontext import Record
from simgap.environment import rules
from simgap.environment.database import Tables
from simgap.environment.domain import BenchmarkDomain
from simgap.environment.domains import common, retail_policy
from simgap.environment.domains.common import UserId, found, payment_method
from simgap.environment.policy import rules_in
from simgap.environment.tools import Refusal, tool

OrderId = Annotated[str, "The order's id, with its leading '#'."]
ItemIds = Annotated[list[str], "Ids of items in the order; name an item twice to mean two of it."]
NewItemIds = Annotated[list[str], "For each item in turn, the id of another variant of the same product."]
MethodId = Annotated[str, "The id of one of the customer's payment methods."]
Street = Annotated[str, "House number and street."]
Unit = Annotated[str, "Suite or flat; empty if there is none."]
City = Annotated[str, "The city."]
State = Annotated[str, "The state's two-letter code."]
Country = Annotated[str, "The country, such as USA."]
Zip = Annotated[str, "The zip code."]
Reason = Literal["no longer needed", "ordered by mistake"]


class ItemNotHeld(Refusal):
    pass


class UnknownVariant(Refusal):
    pass


@tool
def find_user_id_by_email(db: Tables, email: Annotated[str, "The email on the account."]) -> str:
    """Identify a customer by email. Returns their id."""
    for user_id, user in db["users"].items():
        if user["email"].lower() == email.lower():
            return str(user_id)
    raise Refusal("user not found")


@tool
def find_user_id_by_name_zip(
    db: Tables,
    first_name: Annotated[str, "The customer's first name."],
    last_name: Annotated[str, "The customer's last name."],
    zip: Zip,
) -> str:
    """Identify a customer by name and zip code, when they cannot give their email. Returns their id."""
    for user_id, user in db["users"].items():
        name = user["name"]
        if (
            name["first_name"].lower() == first_name.lower()
            and name["last_name"].lower() == last_name.lower()
            and user["address"]["zip"] == zip
        ):
            return str(user_id)
    raise Refusal("user not found")


@tool
def get_order_details(db: Tables, order_id: OrderId) -> Record:
    """Look up an order's status, items, address and payments."""
    return found(db["orders"].get(order_id), "order")


@tool
def get_product_details(db: Tables, product_id: Annotated[str, "A product's id, which is not an item's id."]) -> Record:
    """Look up a product's variants, with their options, prices and availability."""
    return found(db["products"].get(product_id), "product")


@tool
def list_all_product_types(db: Tables) -> Record:
    """List the name and id of every product on sale."""
    return dict(sorted({p["name"]: p["product_id"] for p in db["products"].values()}.items()))


@tool(writes=True)
def cancel_pending_order(
    db: Tables, order_id: OrderId, reason: Annotated[Reason, "Why the customer is cancelling."]
) -> Record:
    """Cancel a pending order and refund it. Get the customer's explicit yes first."""
    order = _require_status(db, order_id, "pending", "cancelled")
    if reason not in get_args(Reason):
        raise Refusal("invalid reason")

    for entry in list(order["payment_history"]):
        _book(db, order, "refund", entry["amount"], entry["payment_method_id"])
    order.update(status="cancelled", cancel_reason=reason)
    return order


@tool(writes=True)
def modify_pending_order_address(
    db: Tables,
    order_id: OrderId,
    address1: Street,
    address2: Unit,
    city: City,
    state: State,
    country: Country,
    zip: Zip,
) -> Record:
    """Change where a pending order is sent. Get the customer's explicit yes first."""
    _require_open(db, order_id)
    return _move(db, "orders", order_id, address1, address2, city, state, country, zip)


@tool(writes=True)
def modify_user_address(
    db: Tables,
    user_id: UserId,
    address1: Street,
    address2: Unit,
    city: City,
    state: State,
    country: Country,
    zip: Zip,
) -> Record:
    """Change a customer's default address. Get their explicit yes first."""
    found(db["users"].get(user_id), "user")
    return _move(db, "users", user_id, address1, address2, city, state, country, zip)


@tool(writes=True)
def modify_pending_order_payment(db: Tables, order_id: OrderId, payment_method_id: MethodId) -> Record:
    """Move a pending order to another payment method. Get the customer's explicit yes first."""
    order = _require_open(db, order_id)
    method = payment_method(db, order["user_id"], payment_method_id)
    history = order["payment_history"]
    if len(history) != 1 or history[0]["transaction_type"] != "payment":
        raise Refusal("there should be exactly one payment for a pending order")
    amount, old_method_id = history[0]["amount"], history[0]["payment_method_id"]
    if old_method_id == payment_method_id:
        raise Refusal("the new payment method should be different from the current one")
    _require_cover(method, amount, "the order")

    _book(db, order, "payment", amount, payment_method_id)
    _book(db, order, "refund", amount, old_method_id)
    return order


@tool(writes=True)
def modify_pending_order_items(
    db: Tables, order_id: OrderId, item_ids: ItemIds, new_item_ids: NewItemIds, payment_method_id: MethodId
) -> Record:
    """Swap items of a pending order for other variants and settle the difference.

    An order can be changed this way only once. Get the customer's explicit yes first.
    """
    order = _require_status(db, order_id, "pending", "modified")
    # Not rounded: the reference keeps the floating-point noise, and verdicts depend on it.
    difference = _price_difference(db, order, item_ids, new_item_ids, must_differ=db.rules.name == "tau2")
    _require_cover(payment_method(db, order["user_id"], payment_method_id), difference, "the new item")

    _book(db, order, "payment" if difference > 0 else "refund", abs(difference), payment_method_id)
    pairs = list(zip(item_ids, new_item_ids, strict=True))
    last = _variants(db, _item(order, item_ids[-1]))[new_item_ids[-1]] if pairs else {}
    for item_id, new_item_id in pairs:
        item = _item(order, item_id)
        # Under tau2 every item gets the last variant: an upstream bug that the official verdict depends on.
        variant = last if db.rules.name == "tau2" else _variants(db, item)[new_item_id]
        item.update(item_id=new_item_id, price=variant["price"], options=variant["options"])
    order["status"] = "pending (item modified)"
    return order


@tool(writes=True)
def exchange_delivered_order_items(
    db: Tables, order_id: OrderId, item_ids: ItemIds, new_item_ids: NewItemIds, payment_method_id: MethodId
) -> Record:
    """Exchange items of a delivered order for other variants.

    An order allows one exchange or one return. Get the customer's explicit yes first.
    """
    order = _require_status(db, order_id, "delivered", "exchanged")
    difference = round(_price_difference(db, order, item_ids, new_item_ids), 2)
    method = payment_method(db, order["user_id"], payment_method_id)
    _require_cover(method, difference, "the price difference")

    order.update(
        status="exchange requested",
        exchange_items=sorted(item_ids),
        exchange_new_items=sorted(new_item_ids),
        exchange_payment_method_id=payment_method_id,
        exchange_price_difference=difference,
    )
    return order


@tool(writes=True)
def return_delivered_order_items(
    db: Tables, order_id: OrderId, item_ids: ItemIds, payment_method_id: MethodId
) -> Record:
    """Return items of a delivered order, refunded to the method that paid or to a gift card.

    An order allows one exchange or one return. Get the customer's explicit yes first.
    """
    order = _require_status(db, order_id, "delivered", "returned")
    method = payment_method(db, order["user_id"], payment_method_id)
    paid_with = order["payment_history"][0]["payment_method_id"]
    if method["source"] != "gift_card" and payment_method_id != paid_with:
        raise Refusal("payment method should be either the original payment method or a gift card")
    if _not_held(order, item_ids):
        raise Refusal("some item not found")

    order.update(status="return requested", return_items=sorted(item_ids), return_payment_method_id=payment_method_id)
    return order


def _require_status(db: Tables, order_id: str, status: str, verb: str) -> Record:
    order = found(db["orders"].get(order_id), "order")
    if order["status"] != status:
        raise Refusal(f"non-{status} order cannot be {verb}")
    return order


def _require_open(db: Tables, order_id: str) -> Record:
    order = found(db["orders"].get(order_id), "order")
    if db.rules.name == "tau2" and "pending" in order["status"]:
        return order
    return _require_status(db, order_id, "pending", "modified")


def _require_cover(method: Record, amount: float, what: str) -> None:
    if method["source"] == "gift_card" and method["balance"] < amount:
        raise Refusal(f"insufficient gift card balance to pay for {what}")


def _not_held(order: Record, item_ids: list[str]) -> list[str]:
    held = [item["item_id"] for item in order["items"]]
    return [item_id for item_id in item_ids if item_ids.count(item_id) > held.count(item_id)]


def _item(order: Record, item_id: str) -> Record:
    items: list[Record] = order["items"]
    return next(item for item in items if item["item_id"] == item_id)


def _variants(db: Tables, item: Record) -> dict[str, Record]:
    variants: dict[str, Record] = found(db["products"].get(item["product_id"]), "product")["variants"]
    return variants


def _price_difference(
    db: Tables, order: Record, item_ids: list[str], new_item_ids: list[str], must_differ: bool = False
) -> float:
    if missing := _not_held(order, item_ids):
        raise ItemNotHeld(f"{missing[0]} not found")
    if len(item_ids) != len(new_item_ids):
        raise Refusal("the number of items to be exchanged should match")
    # A loop, because sum() compensates for rounding from Python 3.12 on and the reference does not.
    difference: float = 0
    for item_id, new_item_id in zip(item_ids, new_item_ids, strict=True):
        if must_differ and item_id == new_item_id:
            raise Refusal("the new item id should be different from the old item id")
        item = _item(order, item_id)
        variant = _variants(db, item).get(new_item_id)
        if variant is None or not variant["available"]:
            raise (Refusal if variant else UnknownVariant)(f"new item {new_item_id} not found or available")
        difference += variant["price"] - item["price"]
    return difference


def _book(db: Tables, order: Record, kind: str, amount: float, method_id: str) -> None:
    """Add a payment or refund to an order. A gift card is settled at once."""
    order["payment_history"].append({"transaction_type": kind, "amount": amount, "payment_method_id": method_id})
    if payment_method(db, order["user_id"], method_id)["source"] == "gift_card":
        card = db["users"][order["user_id"]]["payment_methods"][method_id]
        card["balance"] = round(card["balance"] + (amount if kind == "refund" else -amount), 2)


def _move(db: Tables, table: str, record_id: str, *address: str) -> Record:
    if db.rules.name == "tau2" and not all(isinstance(part, str) for part in address):
        raise Refusal("every part of an address must be text")
    record: Record = db[table][record_id]
    parts = ("address1", "address2", "city", "state", "country", "zip")
    record["address"] = dict(zip(parts, address, strict=True))
    return record


TAU1 = BenchmarkDomain(
    rules.TAU1,
    tables=("orders", "products", "users"),
    functions=(
        *common.TOOLS,
        find_user_id_by_email,
        find_user_id_by_name_zip,
        get_order_details,
        get_product_details,
        list_all_product_types,
        cancel_pending_order,
        modify_pending_order_address,
        modify_user_address,
        modify_pending_order_payment,
        modify_pending_order_items,
        exchange_delivered_order_items,
        return_delivered_order_items,
        *rules_in(retail_policy),
    ),
    facts=retail_policy.FACTS,
)
