"""A tool loop as LiteLLM's guide to function calling builds one."""

import json

from litellm import completion

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": PARAMETERS}}]


def answer(question):
    messages = [{"role": "user", "content": question}]
    while True:
        message = completion(model="openai/gpt-4o-mini", messages=messages, tools=TOOLS).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            city = json.loads(call.function.arguments)["city"]
            messages.append({"role": "tool", "tool_call_id": call.id, "content": f"Sunny in {city}."})
