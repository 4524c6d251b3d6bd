"""A tool loop on the OpenAI SDK. Each page that it reads adds 11 KB to its context."""

import json

from openai import AsyncOpenAI

PARAMETERS = {"type": "object", "properties": {"page": {"type": "string"}}, "required": ["page"]}
TOOLS = [{"type": "function", "function": {"name": "read", "description": "Read.", "parameters": PARAMETERS}}]
client = AsyncOpenAI()


def read(question, page):
    return "".join(f"{question} {page}, line {line}: nothing of note here.\n" for line in range(150))


async def answer(question, model="simulated"):
    messages = [{"role": "user", "content": question}]
    while True:
        reply = await client.chat.completions.create(model=model, messages=messages, tools=TOOLS)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            page = read(question, json.loads(call.function.arguments)["page"])
            messages.append({"role": "tool", "tool_call_id": call.id, "content": page})
