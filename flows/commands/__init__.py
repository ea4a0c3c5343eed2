"""The commands: read the flags, start a flow or a query, and print a short summary."""
