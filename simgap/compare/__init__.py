"""Is agent B better than agent A?"""
