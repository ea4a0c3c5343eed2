"""A small retail pack, generated from a fixed seed. Customers are numbers, not names."""

import random
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import Literal, NamedTuple

from simgap._util.jsontext import Record
from simgap.episode import Action, Task

Kind = Literal["cancel", "return", "exchange", "change", "address", "count"]

CATALOGUE: dict[str, dict[str, tuple[str, ...]]] = {
    "mug": {"colour": ("white", "blue", "yellow")},
    "umbrella": {"colour": ("black", "green", "orange")},
    "lamp": {"colour": ("white", "black", "copper"), "power": ("battery", "mains")},
    "rucksack": {"colour": ("grey", "green", "navy"), "size": ("small", "large")},
    "kettle": {"finish": ("steel", "glass"), "size": ("small", "large"), "colour": ("black", "cream")},
    "keyboard": {"keys": ("quiet", "clicky"), "link": ("wired", "wireless"), "size": ("compact", "full-size")},
}
STREETS = ("Harbour Road", "Mill Lane", "Orchard Row", "Station Walk", "Quarry Street")
REASONS = ("no longer needed", "ordered by mistake")

# From one simple request to three fiddly ones, so that tasks spread over every difficulty level.
_TASKS: tuple[tuple[tuple[Kind, str], ...], ...] = (
    (("cancel", "mug"),),
    (("cancel", "kettle"),),
    (("return", "umbrella"),),
    (("exchange", "mug"),),
    (("change", "umbrella"),),
    (("address", "lamp"),),
    (("exchange", "lamp"),),
    (("change", "rucksack"),),
    (("count", "rucksack"), ("return", "mug")),
    (("cancel", "lamp"), ("exchange", "rucksack")),
    (("exchange", "kettle"),),
    (("change", "keyboard"),),
    (("address", "mug"), ("change", "lamp")),
    (("count", "keyboard"), ("exchange", "lamp")),
    (("return", "rucksack"), ("change", "kettle")),
    (("exchange", "keyboard"), ("change", "rucksack")),
    (("exchange", "kettle"), ("change", "keyboard")),
    (("count", "kettle"), ("exchange", "keyboard"), ("address", "umbrella")),
    (("cancel", "umbrella"),),
    (("return", "lamp"),),
    (("address", "kettle"), ("return", "keyboard")),
    (("change", "lamp"),),
    (("exchange", "rucksack"), ("change", "kettle")),
    (("change", "keyboard"), ("exchange", "kettle"), ("change", "lamp")),
)

POLICY = """\
# Support policy of a made-up shop

- Identify the customer by their email before anything else.
- Before any change, say exactly what you will do and wait for a yes.
- A pending order can be cancelled, sent elsewhere, or have its items changed. A delivered one can be
  returned or exchanged. An item can only become another available version of the same product.
- Use the payment method that the customer names. Change nothing that they did not ask for.
- Transfer the customer to a person only when you cannot help.
"""


@dataclass(frozen=True)
class Request:
    """One thing that a customer wants."""

    kind: Kind
    product: str
    order_id: str = ""
    # The version wanted, the reason to cancel, or the new address, in words.
    detail: str = ""
    payment: str = ""
    actions: tuple[Action, ...] = field(default=(), compare=False)
    outputs: tuple[str, ...] = ()

    def wish(self) -> str:
        item = f"the {self.product} from order {self.order_id}"
        return {
            "cancel": f"cancel order {self.order_id} ({self.detail})",
            "return": f"return {item}, refunded to the {self.payment}",
            "exchange": f"exchange {item} for the {self.detail} one, using the {self.payment}",
            "change": f"swap {item} for the {self.detail} one, using the {self.payment}",
            "address": f"have order {self.order_id} sent to {self.detail} instead",
            "count": f"know how many versions of the {self.product} are in stock",
        }[self.kind]


class Errand(NamedTuple):
    task: Task
    email: str
    requests: tuple[Request, ...]


class Shop(NamedTuple):
    db: dict[str, dict[str, Record]]
    errands: list[Errand]


@cache
def shop() -> Shop:
    rng = random.Random(0)
    products = {name: _product(rng, number, name) for number, name in enumerate(CATALOGUE, 1)}
    db: dict[str, dict[str, Record]] = {"orders": {}, "users": {}}
    db["products"] = {item["product_id"]: item for item in products.values()}
    errands = []
    for number, wanted in enumerate(_TASKS):
        user_id, user = f"customer_{1000 + number}", _customer(rng, number)
        db["users"][user_id] = user
        requests = tuple(_request(rng, db, user_id, kind, products[name]) for kind, name in wanted)
        wishes = " Then you want to ".join(f"{request.wish()}." for request in requests)
        task = Task(
            id=str(number),
            instruction=f"Your email is {user['email']}. You want to {wishes}",
            actions=tuple(action for request in requests for action in request.actions),
            outputs=tuple(output for request in requests for output in request.outputs),
            user_id=user_id,
        )
        errands.append(Errand(task, user["email"], requests))
    return Shop(db, errands)


def version_name(variant: Record) -> str:
    return " ".join(variant["options"].values())


def _product(rng: random.Random, number: int, name: str) -> Record:
    options, base, variants = CATALOGUE[name], rng.randrange(10, 90), {}
    for at, values in enumerate(product(*options.values())):
        item_id = f"{number}0{rng.randrange(100, 999)}{at:02}"
        variants[item_id] = {
            "item_id": item_id,
            "options": dict(zip(options, values, strict=True)),
            "available": at != 4,
            "price": base + rng.randrange(0, 40) / 4,
        }
    return {"name": name, "product_id": f"900{number}00", "variants": variants}


def _address(rng: random.Random) -> Record:
    return {
        "address1": f"{rng.randrange(2, 99)} {rng.choice(STREETS)}",
        "address2": "",
        "city": "Sampleton",
        "state": "ZZ",
        "country": "USA",
        "zip": f"000{rng.randrange(10, 99)}",
    }


def _customer(rng: random.Random, number: int) -> Record:
    card, gift = f"credit_card_{5000 + number}", f"gift_card_{7000 + number}"
    return {
        "name": {"first_name": "Customer", "last_name": str(number)},
        "address": _address(rng),
        "email": f"customer{number}.{rng.randrange(100, 999)}@example.com",
        "payment_methods": {
            card: {"source": "credit_card", "id": card},
            gift: {"source": "gift_card", "id": gift, "balance": 60.0},
        },
        "orders": [],
    }


def _request(rng: random.Random, db: Record, user_id: str, kind: Kind, item: Record) -> Request:
    name, user = item["name"], db["users"][user_id]
    in_stock = [variant for variant in item["variants"].values() if variant["available"]]
    if kind == "count":
        return Request(kind, name, outputs=(f"{len(in_stock)} versions",))

    held, wanted = rng.sample(in_stock, 2)
    card, gift = user["payment_methods"]
    order_id = f"#D{4100 + 37 * len(db['orders'])}"
    user["orders"].append(order_id)
    line = {"name": name, "product_id": item["product_id"]} | {k: held[k] for k in ("item_id", "price", "options")}
    db["orders"][order_id] = {
        "order_id": order_id,
        "user_id": user_id,
        "address": user["address"],
        "items": [line],
        "status": "delivered" if kind in ("return", "exchange") else "pending",
        "payment_history": [{"transaction_type": "payment", "amount": held["price"], "payment_method_id": card}],
    }
    method = gift if kind == "return" else rng.choice([card, gift])
    paid = {"item_ids": [held["item_id"]], "payment_method_id": method}
    swap = paid | {"new_item_ids": [wanted["item_id"]]}
    reason, address = rng.choice(REASONS), _address(rng)
    tool, arguments, detail = {
        "cancel": ("cancel_pending_order", {"reason": reason}, reason),
        "return": ("return_delivered_order_items", paid, ""),
        "exchange": ("exchange_delivered_order_items", swap, version_name(wanted)),
        "change": ("modify_pending_order_items", swap, version_name(wanted)),
        "address": ("modify_pending_order_address", address, "{address1}, {city}, {state} {zip}".format(**address)),
    }[kind]
    payment = ("gift card" if method == gift else "credit card") if "payment_method_id" in arguments else ""
    return Request(kind, name, order_id, detail, payment, (Action(tool, {"order_id": order_id, **arguments}),))
