"""Helpers that know nothing of episodes, studies or models."""
