"""Invented conversations: what `generate.py` plays, and so what each reader must give back."""

SYSTEM = "You answer for a lamp shop."
# Text is the customer and the agent in turn. A triple is a call, its arguments and its result.
LAMP = (
    "Hello",
    "Which order is it about?",
    "It’s 4471, and the lamp is broken.",
    ("get_order", {"number": "4471"}, '{"item": "lamp"}'),
    "Go on?",
    "yes",
    "Go on?",
    "yes",
    "A new one is on its way.",
)
# It starts as the first does, and is played at the same time.
HOURS = ("Hello", "Which order is it about?", "None. When do you open?", "At nine.")
# The agent is shown only its last reply and the customer's answer.
SHADE = ("Do you sell shades?", "What size?", "30 cm", "What colour?", "green", "We have one.")

# Each with its session and its customer, where the app records those.
PLAYED = ((LAMP, "s-lamp", "ana"), (HOURS, None, None), (SHADE, "s-shade", "ben"))
