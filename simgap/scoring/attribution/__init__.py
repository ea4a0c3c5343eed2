"""Why an episode failed: what went wrong in its calls, and whom the transcript proves at fault."""
