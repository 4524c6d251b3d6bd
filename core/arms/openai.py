"""The `openai` arm."""

from typing import Any, ClassVar

from flipwatch.core.arms.model import Message, ModelArm

_STREAMING = {"stream": True, "stream_options": {"include_usage": True}}


class OpenAIArm(ModelArm, tag="openai"):
    """A model behind any server that speaks OpenAI's chat completions."""

    VENDOR_URL: ClassVar[str] = "https://api.openai.com/v1"
    VENDOR_KEY: ClassVar[str] = "OPENAI_API_KEY"

    def request(self, system: str | None, messages: list[Message]) -> tuple[str, dict[str, Any]]:
        opening = [{"role": "system", "content": system}] if system else []
        body = {"model": self.model, "messages": opening + messages}
        return "/chat/completions", {**body, **(_STREAMING if self.stream else {}), **self.params}

    def key_headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}
