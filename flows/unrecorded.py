"""Running flows with no Prefect server, for commands that would be over before one had started.

Prefect's engine still runs every flow and task, and it needs an API to tell. This one answers the few requests that
the engine makes, from a thread on loopback. It accepts every state, and keeps nothing once the command ends.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from uuid import uuid4

Record = dict[str, Any]


@contextmanager
def unrecorded_api() -> Iterator[str]:
    """Yields its address, which is Prefect's current API meanwhile."""
    from prefect import settings
    from prefect.events.clients import NullEventsClient
    from prefect.events.worker import EventsWorker

    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.records = {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/api"
        updates: dict[Any, object] = {
            settings.PREFECT_API_URL: url,
            settings.PREFECT_LOGGING_TO_API_ENABLED: False,
            settings.PREFECT_CLIENT_CSRF_SUPPORT_ENABLED: False,
            settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
        }
        EventsWorker.set_client_override(NullEventsClient)
        try:
            with settings.temporary_settings(updates):
                yield url
        finally:
            EventsWorker.drain_all()
            EventsWorker.set_client_override(None)
            server.shutdown()


def _answer(records: dict[str, Record], method: str, path: list[str], given: Record) -> tuple[HTTPStatus, Any]:
    """`records` has the flows, runs and artifacts that have been made, by id."""
    match method, path:
        case "POST", [_]:
            made = given | {"id": str(uuid4())}
            records[made["id"]] = made
            return HTTPStatus.CREATED, made
        case "POST", [_, "filter"]:
            return HTTPStatus.OK, []
        case "POST", [_, run_id, "set_state"] if run_id in records:
            records[run_id]["state"] = given["state"]
            return HTTPStatus.CREATED, {"state": given["state"], "status": "ACCEPT", "details": {}}
        case "GET", ["admin", "storage"]:
            return HTTPStatus.OK, {}
        case "GET", [_, record_id] if record_id in records:
            return HTTPStatus.OK, records[record_id]
        case "PATCH", [_, record_id, *part] if record_id in records:
            records[record_id] |= dict.fromkeys(part, given) if part else given
            return HTTPStatus.OK, {}
    way_out = "simgap does not know this request of Prefect's. Set PREFECT_API_URL to a Prefect server."
    return HTTPStatus.NOT_FOUND, {"detail": way_out}


class _Server(ThreadingHTTPServer):
    records: dict[str, Record]


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        given = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = self.path.partition("?")[0].strip("/").split("/")[1:]
        status, answer = _answer(self.server.records, self.command, path, given)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *_: Any, **__: Any) -> None:
        """The terminal is for results."""
