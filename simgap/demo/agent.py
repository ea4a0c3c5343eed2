"""The scripted agent. It knows no task: it reads what the customer wrote, uses the real tools, and slips."""

import json
import random
import re
from collections.abc import Generator
from typing import TypeVar

from simgap._util.jsontext import Record
from simgap.demo.customer import clarity_of
from simgap.demo.shop import CATALOGUE, REASONS, version_name
from simgap.episode import Action
from simgap.stats.generative import DIFFICULTIES, Abilities

T = TypeVar("T")
# Yields a reply or a tool call, and is sent the customer's answer or the tool's result.
Turns = Generator[str | Action, str, T]

# By the kind of request. For a swap, by the number of options to get right.
_EASY, _PLAIN, _FAIR, _HARD, _HARDEST = DIFFICULTIES
SLIPS = {"cancel": _EASY, "return": _PLAIN, "address": _FAIR, "count": _FAIR, 1: _PLAIN, 2: _HARD, 3: _HARDEST}

_EMAIL = re.compile(r"(?<!\S)[^\s@]++@\S+\.com")
_ORDER = re.compile(r"#D\d+", re.IGNORECASE)
_ADDRESS = re.compile(r"to (\d+ [A-Za-z ]+), (\w+), (\w\w) (\d{5})")


class Agent:
    def __init__(self, rng: random.Random, opening: str, theta: float) -> None:
        self._rng, self._opening = rng, opening
        self._abilities, self._clarity = Abilities(theta), clarity_of(opening)
        self._user_id, self._methods = "", {"": ""}

    def turns(self) -> Turns[None]:
        yield from self._identify()
        said = self._opening
        while True:
            done = yield from self._handle(said)
            said = yield f"{done} Is there anything else I can help with?".strip()

    def _identify(self) -> Turns[None]:
        said = self._opening
        if not _EMAIL.search(said):
            said = yield "I can help with that. What is the email address on your account?"
        for tries_left in (1, 0):
            email = _EMAIL.search(said)
            self._user_id = yield Action("find_user_id_by_email", {"email": email.group() if email else ""})
            if not self._user_id.startswith("Error"):
                user = json.loads((yield Action("get_user_details", {"user_id": self._user_id})))
                self._methods = {m["source"].replace("_", " "): name for name, m in user["payment_methods"].items()}
                return
            if tries_left:
                said = yield "I cannot find an account with that email. Could you check it?"
        yield Action("transfer_to_human_agents", {"summary": "The customer could not be identified."})

    def _handle(self, said: str) -> Turns[str]:
        if "how many" in said:
            return (yield from self._count(said))
        if not (order_id := _ORDER.search(said)) or not re.search("cancel|return|exchange|swap| to \\d", said):
            return "I am a script, so please put the order's number and the whole request in one message."
        found = yield Action("get_order_details", {"order_id": order_id.group().upper()})
        if found.startswith("Error"):
            return "I cannot find that order."
        order, item = json.loads(found), None
        if re.search("exchange|swap", said):
            item = json.loads((yield Action("get_product_details", {"product_id": order["items"][0]["product_id"]})))
        words, actions = self._propose(said, order, item, careful=False)
        if self._rng.random() < self._abilities.following:
            while not (yield f"I will {words}. Do you confirm?").lower().startswith(("yes", "ok", "sure")):
                if self._rng.random() < self._abilities.recovery:
                    words, actions = self._propose(said, order, item, careful=True)
        for action in actions:
            if (result := (yield action)).startswith("Error"):
                return f"I am sorry, that did not go through ({result.removeprefix('Error: ')})."
        return f"That is done for order {order['order_id']}."

    def _count(self, said: str) -> Turns[str]:
        products = json.loads((yield Action("list_all_product_types")))
        name = next((name for name in products if name in said), next(iter(products)))
        variants = json.loads((yield Action("get_product_details", {"product_id": products[name]})))["variants"]
        # The slip that real agents make most here: counting what is out of stock.
        everything = self._slips("count")
        return (
            f"We have {sum(everything or v['available'] for v in variants.values())} versions of the {name} in stock."
        )

    def _propose(self, said: str, order: Record, item: Record | None, careful: bool) -> tuple[str, list[Action]]:
        """What the agent understood, in words and as calls. When careful, it gets it right."""
        key, held = {"order_id": order["order_id"]}, order["items"][0]
        of_order = f"the {held['name']} from order {order['order_id']}"
        payment = "gift card" if "gift card" in said else "credit card"
        if item is not None:
            others = [v for v in item["variants"].values() if v["available"] and v["item_id"] != held["item_id"]]
            right = max(others, key=lambda variant: version_name(variant) in said)
            wrong = not careful and self._slips(len(CATALOGUE[item["name"]]))
            chosen = self._rng.choice([v for v in others if v is not right]) if wrong else right
            tool = "exchange_delivered_order_items" if order["status"] == "delivered" else "modify_pending_order_items"
            swap = {
                "item_ids": [held["item_id"]],
                "new_item_ids": [chosen["item_id"]],
                "payment_method_id": self._methods[payment],
            }
            words = f"replace {of_order} with the {version_name(chosen)} one"
            words += f" (${chosen['price']:.2f}), and settle the difference on your {payment}"
            return words, [Action(tool, key | swap)]
        if found := _ADDRESS.search(said):
            address = dict(zip(("address1", "city", "state", "zip"), found.groups(), strict=True))
            address |= {"address2": "", "country": "USA"}
            words = f"send order {order['order_id']} {found.group()}"
            actions = [Action("modify_pending_order_address", key | address)]
            if not careful and self._slips("address"):
                words += ", and make that your default address"
                actions.append(Action("modify_user_address", {"user_id": self._user_id} | address))
            return words, actions
        if "cancel" in said:
            reason = REASONS[(REASONS[1] in said) != (not careful and self._slips("cancel"))]
            return f"cancel order {order['order_id']} as {reason}", [
                Action("cancel_pending_order", key | {"reason": reason})
            ]
        if not careful and self._slips("return"):
            payment = "credit card"
        refund = {"item_ids": [held["item_id"]], "payment_method_id": self._methods[payment]}
        return f"take back {of_order} and refund your {payment}", [Action("return_delivered_order_items", key | refund)]

    def _slips(self, kind: str | int) -> bool:
        return self._rng.random() < self._abilities.slip_chance(SLIPS[kind], self._clarity)


def as_chat_message(turn: str | Action, position: int) -> Record:
    if isinstance(turn, str):
        return {"role": "assistant", "content": turn}
    function = {"name": turn.name, "arguments": json.dumps(turn.arguments)}
    call = {"id": f"call_{position}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}
