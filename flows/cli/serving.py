"""Serving a web app until Ctrl-C."""

from __future__ import annotations

import socket
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import FastAPI


def serve(app: FastAPI, listener: socket.socket) -> None:
    """With no access log: addresses hold tokens, people's Prolific ids, and what was searched for."""
    import uvicorn

    config = uvicorn.Config(app, access_log=False, log_level="error", server_header=False, timeout_graceful_shutdown=2)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
