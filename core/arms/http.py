"""The `http` arm."""

from collections.abc import Iterable
from typing import Any, Literal
from urllib.parse import quote

import httpx
import jmespath
import msgspec
from jmespath.exceptions import JMESPathError

from flipwatch.core.arms.agent import read_reply
from flipwatch.core.arms.base import Output
from flipwatch.core.arms.environment import (
    EnvironmentValue,
    environment_values,
    protect_variables,
    require_variables,
    variable_names,
)
from flipwatch.core.arms.workspace import WorkspaceArm
from flipwatch.core.errors import ConfigError
from flipwatch.core.limits import MAX_OUTPUT_BYTES
from flipwatch.core.model.trial_error import bad_reply
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.templates import render, render_value
from flipwatch.core.providers.wire import too_long
from flipwatch.core.runtime.component import check_jmespath, check_url
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.pool import decode_reply
from flipwatch.core.runtime.post import Call, call_service
from flipwatch.core.runtime.services import Services

_PICKED = ("output", "steps", "scores", "usage", "model", "cost")


def _in_url(value: Any) -> str:
    return value if isinstance(value, EnvironmentValue) else quote(as_text(value), safe="")


class HttpArm(WorkspaceArm, tag="http", kw_only=True):
    """The user's own service: a templated request, and an output picked from the reply."""

    url: str
    method: Literal["POST", "GET", "PUT"] = "POST"
    headers: dict[str, str] = {}
    body: Any = None  # default: {"input": …}
    idempotent: bool = False  # sending it twice does no harm
    output: str | None = None  # JMESPath, as are the rest; default: the whole reply
    steps: str | None = None
    scores: str | None = None
    usage: str | None = None
    model: str | None = None
    cost: str | None = None

    def code(self) -> Iterable[str]:
        variables = "".join(f", with {name}" for name in self._variables())
        return [f"sends {self.method} {self.url}{variables}", *super().code()]

    def try_case(self, variables: dict[str, Any]) -> None:
        self._call(variables)

    async def prepare(self, services: Services) -> None:
        await super().prepare(services)
        for key in ("url", "headers", "body"):
            require_variables(key, variable_names(getattr(self, key)), services)
        protect_variables(variable_names(self.headers, self.url.partition("?")[2]), services)
        if not services.offline:
            check_url(
                "url",
                render("url", self.url, self._with_env(services.settings.first_case.variables), _in_url),
            )
        for key, expression in self._expressions().items():
            check_jmespath(key, expression)

    async def answer(self, context: TrialContext) -> Output:
        fields = await call_service(context, self._call(context.case.variables), self._pick)
        output = read_reply(context, fields)
        output.prompt = self._prompt(context)
        return output

    def _prompt(self, context: TrialContext) -> str | None:
        """Return what the service was asked, for judges: the request without its server or any secret."""
        variables = context.case.variables | {"env": {name: f"${name}" for name in self._variables()}}
        parts = []
        if self.url.count("{{") > len(variable_names(self.url)):  # the case is in the address
            parts.append("/" + render("url", self.url, variables).split("://")[-1].partition("/")[2])
        if self.body is not None:
            parts.append(as_text(render_value("body", self.body, variables)))
        elif parts and self.method != "GET":
            parts.append(as_text(variables["input"]))
        return context.services.secrets.clean_text("\n".join(parts)) or None

    def _variables(self) -> list[str]:
        return variable_names(self.url, self.headers, self.body)

    def _expressions(self) -> dict[str, str]:
        return {key: expression for key in _PICKED if (expression := getattr(self, key))}

    def _with_env(self, variables: dict[str, Any]) -> dict[str, Any]:
        return variables | {"env": environment_values(self._variables())}

    def _call(self, variables: dict[str, Any]) -> Call:
        variables = self._with_env(variables)
        try:
            url = httpx.URL(render("url", self.url, variables, _in_url))
        except httpx.InvalidURL as error:
            raise ConfigError("url", str(error)) from None
        headers = {name.lower(): render("headers", value, variables) for name, value in self.headers.items()}
        body = b""
        if isinstance(self.body, str):
            body = render("body", self.body, variables).encode()
        elif self.body is not None or self.method != "GET":
            document = render_value(
                "body", {"input": "{{ input }}"} if self.body is None else self.body, variables
            )
            body = msgspec.json.encode(document, enc_hook=str)
            headers.setdefault("content-type", "application/json")
        origin, path = f"{url.scheme}://{url.netloc.decode()}", "/" + url.raw_path.decode().removeprefix("/")
        return Call(origin, path, headers, body, "", self.method, self.rate_limit, self.idempotent)

    def _pick(self, body: bytes, _content_type: str) -> dict[str, Any]:
        if len(body) > MAX_OUTPUT_BYTES:  # a stream may be longer on the wire, but here all of it is output
            raise too_long(MAX_OUTPUT_BYTES)
        text = body.decode(errors="replace")
        fields: dict[str, Any] = {"output": text}
        if expressions := self._expressions():
            document = decode_reply(body)
            try:
                fields |= {
                    key: jmespath.search(expression, document) for key, expression in expressions.items()
                }
            except JMESPathError as error:
                raise bad_reply(f"{error}: {text}") from error
        if fields["output"] is None:
            raise bad_reply(f"the reply has nothing at {self.output!r}: {text}")
        return fields
