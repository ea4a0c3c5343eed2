import itertools
import os
import signal
import sqlite3
import sys


def killed_at(step, work):
    """Do the work in a process that is killed before its nth change to the store or the disk. False if it has fewer."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    steps, status, real_connect = itertools.count(), 1, sqlite3.connect

    def count(is_a_change):
        if is_a_change and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_event(event, arguments):
        count(event == "os.utime" or (event in ("os.remove", "os.rmdir") and os.path.lexists(arguments[0])))
        count(event == "shutil.rmtree")

    def connect_counting(*arguments, **named):
        db = real_connect(*arguments, **named)
        # Statements within a transaction are undone together, so one of them stands for all.
        changes = ("BEGIN", "DELETE FROM visitors", "COMMIT", "VACUUM", "PRAGMA wal_checkpoint")
        db.set_trace_callback(lambda statement: count(statement.startswith(changes)))
        return db

    try:
        sqlite3.connect = connect_counting
        sys.addaudithook(on_event)
        work()
        status = 0
    finally:
        os._exit(status)
