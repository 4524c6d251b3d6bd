"""What the arms that run the user's own code have in common."""

import math
from typing import Any

import msgspec
from msgspec import Struct

from flipwatch.core.arms.base import Arm, Output
from flipwatch.core.model.records import Usage
from flipwatch.core.model.trace import Step
from flipwatch.core.model.trial_error import bad_reply
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.templates import render_value
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.providers.routing import Upstreams
from flipwatch.core.runtime.component import check_url
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.proxy_endpoint import AgentSettings
from flipwatch.core.runtime.services import Services


class AgentArm(Arm, kw_only=True):
    prompt: str = "{{ input }}"
    upstream: str | Upstreams | None = None
    offline: bool = False  # it calls no model, so the control may run it unrecorded
    env: dict[str, str] = {}

    @property
    def settings(self) -> AgentSettings:
        return AgentSettings(self.upstream, self.rate_limit, self.env)

    @property
    def replayable(self) -> bool:
        return bool(self.upstream) or self.offline

    @property
    def through(self) -> str:
        return f", calling {self.upstream}" if self.upstream else ""

    def input(self, variables: dict[str, Any]) -> Any:
        return render_value("prompt", self.prompt, variables)

    async def wait_its_turn(self, context: TrialContext) -> None:
        """Unrecorded, its model calls cannot be counted, so the rate limit is on its trials."""
        if self.rate_limit and not (self.upstream or context.fixtures.replaying):
            throttle = context.services.throttle("", context.arm, self.rate_limit)
            with context.waiting():
                await throttle.enter()
            throttle.leave()

    def try_case(self, variables: dict[str, Any]) -> None:
        self.input(variables)

    async def prepare(self, services: Services) -> None:
        prepare_upstream(self.upstream, services)


def prepare_upstream(upstream: str | Upstreams | None, services: Services) -> None:
    if upstream is None:
        return
    from flipwatch.core.providers.client import load_simulation

    for url in [upstream] if isinstance(upstream, str) else [upstream.openai, upstream.anthropic]:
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
    try:
        reply = msgspec.convert(
            {key: value for key, value in fields.items() if value is not None}, ReplyFields
        )
        as_messages = any("role" in step for step in reply.steps)
        steps = chat_steps(reply.steps) if as_messages else msgspec.convert(reply.steps, list[Step])
    except msgspec.ValidationError as error:
        raise bad_reply(f"the agent's reply is not valid: {error}") from error
    call_log = context.call_log
    if reply.usage and not call_log.usage:
        call_log.charge(
            (reply.model,), Usage(*msgspec.structs.astuple(reply.usage)), "" if reply.model else None
        )
    call_log.model = call_log.model or reply.model
    if reply.cost is not None and math.isfinite(reply.cost):
        call_log.costs = [reply.cost]
    artifacts = [str(context.services.settings.folder / path) for path in reply.artifacts]
    scores = {name: None if score is None else float(score) for name, score in reply.scores.items()}
    return Output(as_text(reply.output), steps or call_log.steps, scores, artifacts)
