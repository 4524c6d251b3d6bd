"""The `anthropic` arm."""

from typing import Any, ClassVar

from flipwatch.core.arms.model import Message, ModelArm
from flipwatch.core.parsing.transcript import content_text

_MAX_TOKENS = 4096  # the API requires a limit


class AnthropicArm(ModelArm, tag="anthropic"):
    """A model behind Anthropic's messages API."""

    VENDOR_URL: ClassVar[str] = "https://api.anthropic.com"
    VENDOR_KEY: ClassVar[str] = "ANTHROPIC_API_KEY"

    def request(self, system: str | None, messages: list[Message]) -> tuple[str, dict[str, Any]]:
        turns = [message for message in messages if message["role"] != "system"]
        body: dict[str, Any] = {"model": self.model, "max_tokens": _MAX_TOKENS, "messages": turns}
        systems = [
            content_text(message.get("content")) for message in messages if message["role"] == "system"
        ]
        if instructions := "\n\n".join(filter(None, [system, *systems])):
            body["system"] = instructions
        if self.stream:
            body["stream"] = True
        return "/messages" if self.url.endswith("/v1") else "/v1/messages", body | self.params

    def key_headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
