"""One MCP server for the process, on loopback. Each conversation has an address of its own that nobody can guess."""

import logging
import secrets
import socket
import threading
from collections.abc import Callable
from typing import Any

import uvicorn
from cachetools import cached
from mcp import types
from mcp.server.lowlevel import Server
from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from simgap._util.jsontext import Record
from simgap.environment.domain import Result
from simgap.environment.turn import ConversationOver, Turn

RunTool = Callable[[str, Record], Result]


class McpServer:
    def __init__(self) -> None:
        self._offered: dict[str, tuple[list[Record], RunTool]] = {}
        # It logs every request, which Prefect would print.
        logging.getLogger("mcp").setLevel(logging.WARNING)
        server: Server[Any] = Server("simgap", on_list_tools=self._list_tools, on_call_tool=self._call_tool)
        # Stateless, with plain JSON answers, so that one POST calls a tool from any language.
        self._app = server.streamable_http_app(streamable_http_path="/{token}", json_response=True, stateless_http=True)
        # It listens from here on, so a request can come before the thread has started.
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        # A client may keep its connection through a long turn of the other side.
        config = uvicorn.Config(self._serve, interface="asgi3", log_config=None, timeout_keep_alive=3600)
        for name in ("uvicorn.error", "uvicorn.access"):
            logging.getLogger(name).setLevel(logging.WARNING)
        threading.Thread(target=uvicorn.Server(config).run, args=[[listener]], daemon=True).start()

    def offer(self, definitions: list[Record], run: RunTool) -> tuple[str, Callable[[], object]]:
        """The address of these tools, and a function that withdraws them."""
        self._offered[token := secrets.token_urlsafe(24)] = definitions, run
        return f"{self._address}/{token}", lambda: self._offered.pop(token, None)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_known = scope["type"] != "http" or scope["path"][1:] in self._offered
        await (self._app if is_known else PlainTextResponse("No conversation has this address.", 404))(
            scope, receive, send
        )

    def _tools_of(self, context: Any) -> tuple[list[Record], RunTool]:
        return self._offered.get(context.request.path_params["token"], ([], lambda *_: Turn.OVER))

    async def _list_tools(self, context: Any, _: object) -> types.ListToolsResult:
        functions = (one["function"] for one in self._tools_of(context)[0])
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=one["name"],
                    description=one.get("description"),
                    input_schema=one.get("parameters") or {"type": "object"},
                )
                for one in functions
            ]
        )

    async def _call_tool(self, context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        # A refusal is an ordinary result. Frameworks raise on one that is marked as an error, or hide its words.
        try:
            # In a thread, because a live pack's tool waits for its backend.
            result, stop = await run_in_threadpool(self._tools_of(context)[1], call.name, call.arguments or {}), False
        except ConversationOver:
            result, stop = Turn.OVER, True
        return types.CallToolResult(content=[types.TextContent(type="text", text=result.text())], is_error=stop)


@cached({}, condition=threading.Condition())
def mcp_server() -> McpServer:
    return McpServer()
