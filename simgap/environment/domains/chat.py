"""Conversation alone, with no database and no tools: for tasks that are made from production chats."""

from simgap.environment import rules
from simgap.environment.domain import Domain

TAU1 = Domain(rules.TAU1, [])
