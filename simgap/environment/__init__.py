"""The world of a conversation: the database, each side's tools, and the rules of turn-taking."""
