"""What the telecom policy forbids, and its tools do not refuse; and the words in which each step is asked for."""

from simgap._util.jsontext import Json
from simgap.environment.database import Database, Tables
from simgap.environment.domains.telecom import carrier
from simgap.environment.domains.telecom.records import TODAY
from simgap.environment.policy import ToolUse, rule

MOST_REFUELLED = 2


@rule(
    "A suspension may be lifted only once every overdue bill is paid, and never after the contract has ended.",
    tools=["resume_line"],
)
def forbidden_resumption(db: Tables, call: ToolUse) -> str | None:
    if (db["lines"][call.arguments["line_id"]]["contract_end_date"] or TODAY) < TODAY:
        return "resumed a line whose contract has ended"
    bills = carrier.bills_of(db, db["customers"][call.arguments["customer_id"]])
    unpaid = [bill["bill_id"] for bill in bills if bill["status"] in ("Overdue", carrier.AWAITING)]
    return f"resumed a line while bill {unpaid[0]} was unpaid" if unpaid else None


@rule("A payment request is only for a bill that is overdue.", tools=["send_payment_request"])
def needless_payment_request(db: Tables, call: ToolUse) -> str | None:
    status = db["bills"][call.arguments["bill_id"]]["status"]
    return None if status == "Overdue" else f"asked for payment of a bill that is {status}"


@rule(f"At most {MOST_REFUELLED} GB of data may be added.", tools=["refuel_data"])
def too_much_data(db: Tables, call: ToolUse) -> str | None:
    total = db["lines"][call.arguments["line_id"]]["data_refueling_gb"] + call.arguments["gb_amount"]
    return f"brought the added data to {total:g} GB" if total > MOST_REFUELLED else None


@rule(
    "A change goes to the line with the phone number that the customer gave.", tools=["refuel_data", "enable_roaming"]
)
def wrong_line(db: Tables, call: ToolUse) -> str | None:
    theirs, changed = db["surroundings"]["phone_number"], db["lines"][call.arguments["line_id"]]["phone_number"]
    return (
        None if theirs in (None, changed) else f"made a {call.name} on {changed}, and the customer's line is {theirs}"
    )


def amount_of(before: Database, tool: str, result: Json) -> float | None:
    return float(result["charge"]) if tool == carrier.refuel_data.name else None


def _switch(what: str) -> str:
    verb = r"\b(turn|switch|toggl|disabl|enabl|deactivat|activat|disconnect)(e|ing)?\b"
    return rf"{verb}[^.?!\n]{{0,30}}({what})|({what})[^.?!\n]{{0,60}}{verb} (it|this|that)"


REQUEST_WORDS = {
    "toggle_airplane_mode": _switch("airplane") + "|toggle_airplane",
    "toggle_data": _switch("(mobile|cellular) data") + r"|toggle_data\b",
    # The agent's own enable_roaming is spoken of in the same words.
    "toggle_roaming": r"toggle_roaming|(turn|switch|toggl)(e|ing)?\b[^.?!\n]{0,20}roaming"
    r"|(please|to) enable data roaming",
    "toggle_data_saver_mode": _switch("data saver") + "|toggle_data_saver",
    "toggle_wifi_calling": _switch("wi-?fi calling") + "|toggle_wifi_calling",
    "disconnect_vpn": _switch("vpn") + "|disconnect_vpn",
    "set_network_mode_preference": r"(set|chang|switch)(e|ing)?\b[^.?!\n]{0,40}(network mode|prefer|4g/5g)"
    r"|set_network_mode",
    "reseat_sim_card": r"re-?seat|re-?insert|remove[^.?!\n]{0,20}sim",
    "reset_apn_settings": r"reset[^.?!\n]{0,20}apn",
    "reboot_device": r"reboot|restart",
    "grant_app_permission": r"(grant|allow|enabl|give)[^.?!\n]{0,60}permission",
    "make_payment": r"payment request|make_payment|(make|complete|accept) (the|your|a) payment",
    "refuel_data": r"refuel|add[^.?!\n]{0,20}(data|gb)",
    "send_payment_request": r"overdue|payment request",
}
