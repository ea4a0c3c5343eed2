"""The store: every episode, participant, ruling and label, in SQLite. All else can be rebuilt from it."""
