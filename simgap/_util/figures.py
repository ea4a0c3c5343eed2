"""Numbers and names, as they are written for a reader."""

from typing import Any

Row = dict[str, Any]

SYNTHETIC = "SYNTHETIC DATA: made-up people or scripted models. It says nothing about real ones."


def percent(rate: float | None) -> str:
    return "–" if rate is None else f"{100 * rate:z.1f}%"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def points(gap: float) -> str:
    return f"{100 * gap:+z.1f}"


def outcome_value(value: float | None, row: Row) -> str:
    if row["is_rate"] or value is None:
        return percent(value)
    return f"{value:z,.2f}" if abs(value) >= 0.1 else f"{value:z.2g}"


def outcome_gap(gap: float, row: Row) -> str:
    return f"{points(gap)} points" if row["is_rate"] else f"{'+' * (gap >= 0)}{outcome_value(gap, row)}"


def what_is_lacking(chats: int, without_task: int) -> str:
    """Why these chats have no verdict."""
    if 0 < without_task < chats:
        return f"no task ({without_task:,}) or no reward ({chats - without_task:,})"
    return "no task" if without_task else "no reward"


def series_name(row: Row) -> str:
    user = row.get("simulator") or ("people" if row.get("user_kind") == "human" else None)
    return " with ".join(name for name in (row["agent"], user) if name) + f" on {row['benchmark']}"


def interval(row: Row, prefix: str = "") -> str:
    low, high = row[f"{prefix}ci_low"], row[f"{prefix}ci_high"]
    return "–" if low is None else f"{100 * low:z.1f} to {100 * high:z.1f}"


def gap_interval(row: Row, prefix: str = "") -> str:
    low, high = row[f"{prefix}ci_low"], row[f"{prefix}ci_high"]
    return "–" if low is None else f"{points(low)} to {points(high)}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def listed(names: list[str], most: int = 6, last: str = "and") -> str:
    shown = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def spend(known: float, has_unpriced: bool) -> str:
    return dollars(known) if not has_unpriced else f"{dollars(known)} + unknown" if known else "unknown"
