"""The official verdict on an episode, by replay."""
