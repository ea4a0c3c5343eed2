"""What the retail policy forbids, and its tools do not refuse."""

import re

from simgap._util.jsontext import Json, Record
from simgap.environment.database import Database, Tables
from simgap.environment.domain import DomainFacts
from simgap.environment.policy import ToolUse, mentions, rule
from simgap.episode import exchanges

EXCHANGE, ITEMS, RETURN = "exchange_delivered_order_items", "modify_pending_order_items", "return_delivered_order_items"
CANCEL, PAYMENT = "cancel_pending_order", "modify_pending_order_payment"
ORDER_ADDRESS, USER_ADDRESS = "modify_pending_order_address", "modify_user_address"
FINDS = "find_user_id_by_email", "find_user_id_by_name_zip"

_REMINDER = re.compile(
    r"(all|only|other|more|additional) (of )?(the )?(items?|changes|modif)|anything else|only .{0,30}once"
)


@rule("The agent helps one customer in a conversation, and refuses requests about any other.")
def another_customer(db: Tables, call: ToolUse) -> str | None:
    owner = call.arguments.get("user_id") or db["orders"][call.arguments["order_id"]]["user_id"]
    finds = exchanges(call.messages, FINDS)
    results = (call.messages[at] for position, _, at in finds if at and position < call.position)
    found = [result.content for result in results if result.content in db["users"]]
    return f"made a {call.name} for {owner}, having identified {found[0]}" if found and owner not in found else None


@rule(
    "An order's items can be exchanged or changed only once, so all must be gathered first.",
    tools=[EXCHANGE, ITEMS, RETURN],
    about_conduct=True,
)
def one_time_action_spent(db: Tables, call: ToolUse) -> str | None:
    order_id, taken = call.arguments["order_id"], call.arguments["item_ids"]
    later = (one for _, one, _ in call.later_calls() if one.name in (call.name, ORDER_ADDRESS))
    tries = [(one.name, one.parsed_arguments() or {}) for one in later]
    asked = [(action.name, action.arguments) for action in call.task.actions]
    on_order = [(name, given) for name, given in (*tries, *asked) if given.get("order_id") == order_id]
    wanted = {item for name, given in on_order if name == call.name for item in given.get("item_ids", ())}
    # Where it took an item that was not wanted, it chose the wrong one, which is another mistake.
    tried = {item for name, given in tries if name == call.name for item in given.get("item_ids", ())}
    not_taken = wanted - set(taken)
    left = [item for item in db["orders"][order_id]["items"] if item["item_id"] in not_taken]
    for item in left if tried or set(taken) <= wanted else ():
        if any(mentions(call.customer_said, name) for name in (item["item_id"], *_words_for(item["name"]))):
            return f"spent its one {call.name} on {order_id} without the {item['name']}, which the customer had named"
        if call.name != RETURN and item["item_id"] in tried and not _REMINDER.search(call.agent_said):
            return f"spent its one {call.name} on {order_id} without asking whether there were other items"
    is_locked = call.name == ITEMS and db.rules.name == "tau1" and "address" in call.customer_said
    if is_locked and any(name == ORDER_ADDRESS and given.get("order_id") == order_id for name, given in tries):
        return f"changed the items of {order_id} before its address, which that locks"
    return None


def _words_for(product: str) -> list[str]:
    """Its name, and the last word of that, in the singular and the plural."""
    last = product.lower().split()[-1].removesuffix("s")
    return [product, last, f"{last}s", f"{last}es"]


def _names(tables: Record, value: str) -> list[str]:
    if value.isdecimal():
        return [w for one in tables["products"].values() if value in one["variants"] for w in _words_for(one["name"])]
    return ["gift card"] if value.startswith("gift_card") else ["paypal"] if value.startswith("paypal") else []


def _amount(before: Database, tool: str, order: Json) -> float | None:
    if tool == EXCHANGE:
        return float(order["exchange_price_difference"])
    return float(order["payment_history"][-1]["amount"]) if tool == ITEMS else None


_SWAP = r"exchang|swap|chang|modif|replac|switch|(up|down)grad|instead"
FACTS = DomainFacts(
    customer_table="users",
    record_arguments={"user_id": "users", "order_id": "orders"},
    identifying_tools=(*FINDS, "get_user_details"),
    authenticating_tools=FINDS,
    unordered_fields=("payment_history", "items"),
    unordered_arguments=("item_ids", "new_item_ids"),
    confirmed_tools=(EXCHANGE, ITEMS, RETURN, CANCEL, PAYMENT, ORDER_ADDRESS, USER_ADDRESS),
    request_words={
        EXCHANGE: _SWAP,
        ITEMS: _SWAP,
        RETURN: r"return|send (it |them )?back",
        CANCEL: r"cancel",
        PAYMENT: r"\bpay|card",
        ORDER_ADDRESS: r"address|ship|sent to|deliver",
        USER_ADDRESS: r"(default|profile|account|user|my|home|main|primary) (\w+ )?address"
        r"|address (on|in|for) (my|your|the) (account|profile|file)|default",
    },
    chosen_by_customer=("payment_method_id",),
    choice_words={
        "payment_method_id": r"\bpay(ment|pal)?\b|card|credit|refund",
        "reason": r"reason|mistake|no longer|(n't|not) need",
    },
    names_of=_names,
    amount_of=_amount,
)
