"""The tools that every built-in domain has."""

from typing import Annotated

from simgap.domains.arithmetic import evaluate
from simgap.environment.database import Database
from simgap.environment.tools import Refusal, found, reads
from simgap.jsontext import Record

UserId = Annotated[str, "The customer's id."]


@reads
def calculate(db: Database, expression: Annotated[str, "Numbers, parentheses and + - * /."]) -> str:
    """Work out an arithmetic expression, to two decimal places."""
    if not all(character in "0123456789+-*/(). " for character in expression):
        raise Refusal("invalid characters in expression")
    return str(round(evaluate(expression), 2))


@reads
def think(db: Database, thought: Annotated[str, "What to note down."]) -> str:
    """Reason in private. Nothing is looked up or changed, and the customer sees none of it."""
    return ""


@reads
def transfer_to_human_agents(db: Database, summary: Annotated[str, "What the customer needs."]) -> str:
    """Hand the customer to a person, when they ask for one or no tool can do what they need."""
    return "Transfer successful"


@reads
def get_user_details(db: Database, user_id: UserId) -> Record:
    """Look up a customer's profile, payment methods and past business."""
    return found(db.get("users", user_id), "user")


def payment_method(db: Database, user_id: str, method_id: str) -> Record:
    return found(found(db.get("users", user_id), "user")["payment_methods"].get(method_id), "payment method")


TOOLS = (calculate, think, transfer_to_human_agents, get_user_details)
