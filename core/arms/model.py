"""What the arms that call a model directly have in common. Judges are built on them too."""

import os
import re
from collections.abc import Iterable
from typing import Any, ClassVar

import msgspec

from flipwatch.core.arms.base import Arm, Output
from flipwatch.core.arms.environment import (
    environment_values,
    protect_variables,
    require_variables,
    variable_names,
)
from flipwatch.core.errors import ConfigError
from flipwatch.core.model.trial_error import bad_reply
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.templates import render, render_value
from flipwatch.core.providers.simulation import load_simulation
from flipwatch.core.providers.wire import ModelResponse
from flipwatch.core.runtime.component import check_url
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.post import Call, call_model
from flipwatch.core.runtime.services import Services

Message = dict[str, Any]
_PLAIN_INPUT = "{{ input }}"


class ModelArm(Arm, kw_only=True):
    """An arm that sends each case to a model."""

    VENDOR_URL: ClassVar[str]
    VENDOR_KEY: ClassVar[str]

    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = {}
    system: str | None = None
    prompt: str = _PLAIN_INPUT
    params: dict[str, Any] = {}
    stream: bool = False
    raw_output: bool = False  # grade the text as it came, with any reasoning in it

    def request(self, system: str | None, messages: list[Message]) -> tuple[str, dict[str, Any]]:
        """Return the path under `base_url`, and the body."""
        raise NotImplementedError

    def key_headers(self, key: str | None) -> dict[str, str]:
        raise NotImplementedError

    @property
    def url(self) -> str:
        address, mark, query = (self.base_url or self.VENDOR_URL).partition("?")
        return address.rstrip("/") + mark + query

    @property
    def key_variable(self) -> str | None:
        """The vendor's usual key goes to the vendor alone."""
        address = (self.base_url or self.VENDOR_URL).partition("?")[0]
        at_vendor = f"{address}/".startswith(self.VENDOR_URL.removesuffix("/v1") + "/")
        return self.api_key_env or (self.VENDOR_KEY if at_vendor else None)

    def code(self) -> Iterable[str]:
        key = f", with the key in {self.key_variable}" if self.key_variable else ""
        others = "".join(f", with {name}" for name in variable_names(self.headers))
        return [f"calls {self.model} at {self.url}{key}{others}"]

    def try_case(self, variables: dict[str, Any]) -> None:
        self._turns(variables)
        self.render_headers(variables)

    async def prepare(self, services: Services) -> None:
        check_url("base_url", self.url)
        load_simulation("base_url", self.url, services.settings.folder)
        require_variables("headers", variable_names(self.headers), services)
        protect_variables(variable_names(self.headers), services)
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
        system, prompt, turns = self._turns(context.case.variables)
        messages: list[Message] = []
        for turn in turns:
            messages += turn
            response = await self.ask(context, system, messages)
            messages.append({"role": "assistant", "content": response.text})
        if not response.text and (unread := [step for step in response.steps if step.kind == "unread"]):
            raise bad_reply(unread[0].text)
        output = Output(response.raw if self.raw_output else response.text, context.call_log.steps)
        if system or self.prompt != _PLAIN_INPUT:
            output.prompt = {"system": system, "user": prompt} if system else prompt
        return output

    async def ask(self, context: TrialContext, system: str | None, messages: list[Message]) -> ModelResponse:
        path, body = self.request(system, messages)
        variable = self.key_variable
        key = os.environ.get(variable, "").strip() if variable else None
        headers = {"content-type": "application/json", **self.key_headers(key)}
        headers |= self.render_headers(context.case.variables)
        call = Call(
            self.url, path, headers, msgspec.json.encode(body), self.model, rate_limit=self.rate_limit
        )
        return await call_model(context, call)

    def render_headers(self, variables: dict[str, Any]) -> dict[str, str]:
        if not self.headers:
            return {}
        variables = variables | {"env": environment_values(variable_names(self.headers))}
        return {name.lower(): render("headers", value, variables) for name, value in self.headers.items()}

    def _turns(self, variables: dict[str, Any]) -> tuple[str | None, Any, list[list[Message]]]:
        """Return the system prompt, the prompt, and the messages to add before each of the model's turns."""
        system = self.system and render("system", self.system, variables)
        prompt = render_value("prompt", self.prompt, variables)
        if prompt and isinstance(prompt, list):
            if all(isinstance(message, dict) and "role" in message for message in prompt):
                return system, prompt, [prompt]
            if all(isinstance(text, str) for text in prompt):
                return system, prompt, [[{"role": "user", "content": text}] for text in prompt]
        return system, prompt, [[{"role": "user", "content": as_text(prompt)}]]
