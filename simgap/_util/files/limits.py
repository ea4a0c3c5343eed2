"""Limits on input, far above real use: a recorded episode is about 25 KB, and gzips to a tenth."""

FILE_BYTES = 32 << 30
TABLE_BYTES = 64 << 20
RECORD_CHARACTERS = 64 << 20
MESSAGE_CHARACTERS = 4 << 20
# Past its first FREE_BYTES, compressed data may grow this many times. A gzip bomb grows a thousandfold.
GROWTH, FREE_BYTES = 400, 64 << 20
# A row a message, and traces, are held in memory until each conversation is whole.
HELD_BYTES, BYTES_A_MESSAGE = 3 << 30, 400
TOO_MUCH_TO_HOLD = f"its conversations are over the limit of {HELD_BYTES >> 30} GiB in memory."
