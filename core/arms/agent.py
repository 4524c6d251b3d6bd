"""What the arms that run the user's own code have in common."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from flipwatch.core.arms.base import Output
from flipwatch.core.arms.workspace import WorkspaceArm
from flipwatch.core.errors import ConfigError
from flipwatch.core.model.records import Usage
from flipwatch.core.model.trace import Step
from flipwatch.core.model.trial_error import bad_reply
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.templates import render_value
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.providers.routing import Upstreams, upstream_urls
from flipwatch.core.runtime.component import check_url
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.proxy_endpoint import AgentSettings
from flipwatch.core.runtime.services import Services

_DEFAULT_PROMPT = "{{ input }}"


class AgentArm(WorkspaceArm, kw_only=True):
    """An arm that runs the user's code in another process."""

    prompt: str = _DEFAULT_PROMPT
    upstream: str | Upstreams | None = None
    base_url_env: list[str] = []  # further variables that get the recorder's address
    offline: bool = False  # it calls no model, so the control may run it unrecorded
    env: dict[str, str] = {}

    @property
    def settings(self) -> AgentSettings:
        return AgentSettings(self.upstream, self.rate_limit, self.env, base_url_env=self.base_url_env)

    @property
    def command_environment(self) -> dict[str, str]:
        return self.env

    @property
    def replayable(self) -> bool:
        return bool(self.upstream) or self.offline

    @property
    def runs(self) -> str:
        """What it runs, in words."""
        raise NotImplementedError

    async def run_agent(self, context: TrialContext, given: Any) -> dict[str, Any]:
        """Run the agent on this input, and return the fields of its `Reply`."""
        raise NotImplementedError

    def code(self) -> Iterable[str]:
        calling = f", calling {', '.join(upstream_urls(self.upstream))}" if self.upstream else ""
        return [self.runs + calling, *super().code()]

    def try_case(self, variables: dict[str, Any]) -> None:
        render_value("prompt", self.prompt, variables)

    async def prepare(self, services: Services) -> None:
        if self.base_url_env and not self.upstream:
            raise ConfigError("base_url_env", "needs an `upstream`, to which the recorder passes the calls")
        prepare_upstream(self.upstream, services)
        await super().prepare(services)

    async def answer(self, context: TrialContext) -> Output:
        if not self.upstream and context.fixtures.arm_is_live:
            await self.admit_trial(context)
        given = render_value("prompt", self.prompt, context.case.variables)
        output = read_reply(context, await self.run_agent(context, given))
        output.prompt = None if self.prompt == _DEFAULT_PROMPT else given
        return output


def prepare_upstream(upstream: str | Upstreams | None, services: Services) -> None:
    if upstream is None:
        return
    from flipwatch.core.providers.simulation import load_simulation

    for url in upstream_urls(upstream):
        check_url("upstream", url)
        load_simulation("upstream", url, services.settings.folder)


class _Tokens(Usage, forbid_unknown_fields=True):
    """A misspelt count would otherwise read as 0."""


class ReplyFields(Struct, forbid_unknown_fields=True):
    """`flipwatch.Reply`, as JSON."""

    output: Any = ""
    steps: list[dict[str, Any]] = []
    scores: dict[str, float | bool | None] = {}
    artifacts: list[str] = []
    usage: _Tokens | None = None
    model: str = ""
    cost: float | None = None


def read_reply(context: TrialContext, fields: dict[str, Any]) -> Output:
    """Turn the fields of a `Reply` into an output, and count the tokens and cost that it reports."""
    try:
        reply = msgspec.convert(
            {key: value for key, value in fields.items() if value is not None}, ReplyFields
        )
        usage = Usage(*msgspec.structs.astuple(reply.usage)) if reply.usage else None
        context.call_log.report(reply.model, usage, reply.cost)
        as_messages = any("role" in step and "kind" not in step for step in reply.steps)
        steps = chat_steps(reply.steps) if as_messages else msgspec.convert(reply.steps, list[Step])
    except msgspec.ValidationError as error:
        raise bad_reply(f"the agent's reply is not valid: {error}") from error
    folder = context.workspace or context.services.settings.folder
    artifacts = [str(folder / path) for path in reply.artifacts]
    scores = {name: None if score is None else float(score) for name, score in reply.scores.items()}
    return Output(as_text(reply.output), steps or context.call_log.steps, scores, artifacts)
