"""One replay of an episode: its verdict, errors, source and behaviour; and the judge. Start at `replayed`."""
