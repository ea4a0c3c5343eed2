"""Bringing a simulator closer to people, and testing it on people that the search never saw."""
