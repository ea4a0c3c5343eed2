"""Running a study: which episodes to play, in what order, and at what cost."""
