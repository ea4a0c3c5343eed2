"""The built-in domains. Nothing outside this package names an order or a flight."""
