"""Conversations between an agent and a user, played through LiteLLM."""
