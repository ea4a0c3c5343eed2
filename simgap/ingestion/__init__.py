"""From users' files to episodes and participants in the store."""
