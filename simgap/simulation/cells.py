"""The cell being played, for an agent written in Python that keeps state between its calls."""

from contextvars import ContextVar

from simgap.study.cells import Cell

current_cell: ContextVar[Cell] = ContextVar("current_cell")
