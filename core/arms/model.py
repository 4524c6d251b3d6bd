"""What the arms that call a model directly have in common. Judges are built on them too."""

import os
import re
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

import msgspec

from flipwatch.core.arms.base import Arm, Output
from flipwatch.core.errors import ConfigError
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.templates import render, render_value
from flipwatch.core.providers.client import is_local, load_simulation
from flipwatch.core.providers.wire import read_answer, sent_messages
from flipwatch.core.providers.wire.response import ModelResponse
from flipwatch.core.runtime.component import check_url
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.post import Call, post
from flipwatch.core.runtime.services import Services

Message = dict[str, Any]


class ModelArm(Arm, kw_only=True):
    VENDOR_URL: ClassVar[str]
    VENDOR_KEY: ClassVar[str]

    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = {}
    system: str | None = None
    prompt: str = "{{ input }}"
    params: dict[str, Any] = {}
    stream: bool = False

    def request(self, system: str | None, messages: list[Message]) -> tuple[str, dict[str, Any]]:
        """The path under `base_url`, and the body."""
        raise NotImplementedError

    def key_headers(self, key: str | None) -> dict[str, str]:
        raise NotImplementedError

    @property
    def url(self) -> str:
        return (self.base_url or self.VENDOR_URL).rstrip("/")

    @property
    def key_variable(self) -> str | None:
        """The vendor's usual key goes to the vendor alone."""
        at_vendor = f"{self.url}/".startswith(self.VENDOR_URL.removesuffix("/v1") + "/")
        return self.api_key_env or (self.VENDOR_KEY if at_vendor else None)

    def code(self) -> Iterable[str]:
        key = f", with the key in {self.key_variable}" if self.key_variable else ""
        return [f"calls {self.model} at {self.url}{key}"]

    def try_case(self, variables: dict[str, Any]) -> None:
        self._opening(variables)

    async def prepare(self, services: Services) -> None:
        check_url("base_url", self.url)
        load_simulation("base_url", self.url, services.settings.folder)
        if variable := self.key_variable:
            if not re.fullmatch(r"[A-Za-z_]\w*", variable):
                raise ConfigError(
                    "api_key_env", "must be the name of an environment variable, not the key itself"
                )
            key = os.environ.get(variable, "").strip()
            if not services.offline and not key:
                raise ConfigError("api_key_env", f"the environment variable {variable} is not set")
            if not (key.isascii() and key.isprintable()):
                raise ConfigError(
                    "api_key_env", f"{variable} holds a line break or another character that no key has"
                )

    async def answer(self, context: TrialContext) -> Output:
        system, turns = self._opening(context.case.variables)
        messages: list[Message] = []
        for turn in turns:
            messages += turn
            text = (await self.ask(context, system, messages)).text
            messages.append({"role": "assistant", "content": text})
        return Output(text, context.call_log.steps)

    async def ask(self, context: TrialContext, system: str | None, messages: list[Message]) -> ModelResponse:
        path, body = self.request(system, messages)
        variable = self.key_variable
        key = os.environ.get(variable, "").strip() if variable else None
        headers = {"content-type": "application/json", **self.key_headers(key), **self.headers}
        call = Call(
            self.url, path, headers, msgspec.json.encode(body), self.model, rate_limit=self.rate_limit
        )
        answer, seconds = await post(context, call, partial(read_answer, path))
        priced_at = None if context.fixtures.replaying or is_local(self.url) else self.url
        call_log = context.call_log
        call_log.note(call_log.open_call(), sent_messages(path, body), answer, seconds, self.model, priced_at)
        return answer

    def _opening(self, variables: dict[str, Any]) -> tuple[str | None, list[list[Message]]]:
        """The system prompt, and the messages to add before each of the model's turns."""
        system = self.system and render("system", self.system, variables)
        said = render_value("prompt", self.prompt, variables)
        if said and isinstance(said, list):
            if all(isinstance(message, dict) and "role" in message for message in said):
                return system, [said]
            if all(isinstance(text, str) for text in said):
                return system, [[{"role": "user", "content": text}] for text in said]
        return system, [[{"role": "user", "content": as_text(said)}]]
