"""Small tool-using agents on the official SDKs. They know nothing of Flipwatch."""

import datetime
import json
import os
import sys
import uuid

STREAM = os.environ.get("STREAM") == "1"
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}


def system():
    return f"It is {datetime.datetime.now().isoformat()}. Session {uuid.uuid4()}."


def weather(city):
    return f"sunny in {city}"


def chat(question):
    import openai

    completions = openai.OpenAI().chat.completions
    messages = [{"role": "system", "content": system()}, {"role": "user", "content": question}]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": PARAMETERS}}]
    while True:
        request = {"model": "sim", "messages": messages, "tools": tools}
        if STREAM:
            with completions.stream(**request) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = completions.create(**request).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = weather(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses(question):
    import openai

    client = openai.OpenAI()
    request = {"input": question, "instructions": system()}
    while True:
        response = client.responses.create(model="sim", stream=STREAM, **request)
        if STREAM:
            response = [event for event in response if event.type == "response.completed"][-1].response
        item = response.output[0]
        if item.type == "message":
            return response.output_text
        result = weather(**json.loads(item.arguments))
        output = {"type": "function_call_output", "call_id": item.call_id, "output": result}
        request = {"input": [output], "previous_response_id": response.id}


def messages(question):
    import anthropic

    client = anthropic.Anthropic()
    said = [{"role": "user", "content": question}]
    tools = [{"name": "weather", "input_schema": PARAMETERS}]
    request = {"model": "sim", "max_tokens": 100, "system": system(), "messages": said, "tools": tools}
    while True:
        if STREAM:
            with client.messages.stream(**request) as stream:
                (block,) = stream.get_final_message().content
        else:
            (block,) = client.messages.create(**request).content
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": weather(**block.input)}
        said += [{"role": "assistant", "content": [block.model_dump(exclude_none=True)]}]
        said += [{"role": "user", "content": [result]}]


if __name__ == "__main__":
    print(chat(sys.stdin.read()))
