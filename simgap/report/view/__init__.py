"""`simgap view`: every episode of the warehouse in a browser, served on loopback."""
