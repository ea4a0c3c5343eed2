"""How users and agents write: features of each conversation, in Polars."""
