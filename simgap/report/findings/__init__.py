"""What the marts say, chosen once for the terminal, the report and the webhook."""
