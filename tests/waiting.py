import time


def wait_for(condition, seconds=120, every=0.1, explain=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain. {explain()}"
        time.sleep(every)
    return value
