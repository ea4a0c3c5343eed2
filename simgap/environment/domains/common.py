"""The tools that every built-in domain has."""

from typing import Annotated

from simgap._util.jsontext import Record
from simgap.environment.database import Tables
from simgap.environment.domains.arithmetic import evaluate
from simgap.environment.tools import Refusal, tool

UserId = Annotated[str, "The customer's id."]


@tool
def calculate(db: Tables, expression: Annotated[str, "Numbers, parentheses and + - * /."]) -> str:
    """Work out an arithmetic expression, to two decimal places."""
    if not all(character in "0123456789+-*/(). " for character in expression):
        raise Refusal("invalid characters in expression")
    return str(round(evaluate(expression), 2))


@tool
def think(db: Tables, thought: Annotated[str, "What to note down."]) -> str:
    """Reason in private. Nothing is looked up or changed, and the customer sees none of it."""
    return ""


@tool
def transfer_to_human_agents(db: Tables, summary: Annotated[str, "What the customer needs."]) -> str:
    """Hand the customer to a person, when they ask for one or no tool can do what they need."""
    return "Transfer successful"


@tool
def get_user_details(db: Tables, user_id: UserId) -> Record:
    """Look up a customer's profile, payment methods and past business."""
    return found(db["users"].get(user_id), "user")


def found(record: Record | None, what: str) -> Record:
    if record is None:
        raise Refusal(f"{what} not found")
    return record


def payment_method(db: Tables, user_id: str, method_id: str) -> Record:
    return found(found(db["users"].get(user_id), "user")["payment_methods"].get(method_id), "payment method")


TOOLS = (calculate, think, transfer_to_human_agents, get_user_details)
