"""A team's own side behind an HTTP endpoint: one POST of JSON for each of its messages."""

from functools import cache
from pathlib import Path
from typing import Any

import httpx

from simgap._util.jsontext import Record, parse
from simgap._util.plain_text import without_keys
from simgap.models.failures import CallFailed
from simgap.models.keys import named_key
from simgap.models.own_backend import OwnBackend
from simgap.study.settings import ModelSettings

LARGEST_REPLY = 8 << 20

# Loading the certificates takes longer than a call on loopback.
_ssl_context = cache(httpx.create_ssl_context)


class HttpBackend(OwnBackend):
    def __init__(self, settings: ModelSettings, folder: Path) -> None:
        super().__init__(settings)
        self.key = named_key(settings)

    async def answer(self, messages: list[Record], tools: list[Record]) -> Any:
        request: Record = {"messages": messages, "tools": tools}
        if context := self.context:
            request |= {"conversation_id": context.conversation_id, "context": context.as_json()}
            request["context"]["mcp_url"] = context.mcp_url if tools else None
        try:
            response, text = await self._post(request)
        except httpx.ConnectError as error:
            raise error if self.has_answered else CallFailed("no_endpoint", str(error)) from None
        said = f"It answered {response.status_code}: {without_keys(text, [self.key]):.300}"
        if response.is_redirect or response.status_code in (404, 405):
            raise CallFailed("no_endpoint", said)
        if response.is_error:
            raise httpx.HTTPStatusError(said, request=response.request, response=response)
        try:
            return parse(text)
        except ValueError:
            raise CallFailed("wrong_shape", f"Its reply is not JSON. {said}") from None

    async def _post(self, request: Record) -> tuple[httpx.Response, str]:
        headers, body = {"Authorization": f"Bearer {self.key}"} if self.key else {}, bytearray()
        async with (
            httpx.AsyncClient(timeout=None, verify=_ssl_context()) as client,
            client.stream("POST", str(self.settings.url), json=request, headers=headers) as response,
        ):
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > LARGEST_REPLY:
                    raise CallFailed("wrong_shape", f"Its reply is over the limit of {LARGEST_REPLY >> 20} MiB.")
        return response, body.decode(response.encoding or "utf-8", "replace")
