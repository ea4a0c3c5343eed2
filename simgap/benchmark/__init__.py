"""τ-bench itself: packs of data, and our implementation of each domain's tools."""
