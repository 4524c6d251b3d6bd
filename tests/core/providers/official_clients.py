"""One agent on each vendor's own client: it asks, runs the tool that the model calls, and asks again."""

import os

from anthropic import Anthropic
from google import genai
from ollama import Client
from openai import AzureOpenAI, OpenAI

SYSTEM, RESULT = "Be brief.", "shipped"
MODEL = "sim"


def chat_agent(client, question, stream):
    def ask():
        if not stream:
            return client.chat.completions.create(model=MODEL, messages=messages).choices[0].message
        with client.chat.completions.stream(model=MODEL, messages=messages) as events:
            return events.get_final_completion().choices[0].message

    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    message = ask()
    messages += [
        message.to_dict(),
        {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": RESULT},
    ]
    return ask().content


def openai(question, stream):
    return chat_agent(OpenAI(), question, stream)


def azure(question, stream):
    return chat_agent(AzureOpenAI(api_version="2024-10-21"), question, stream)


def other(question, stream):
    return chat_agent(OpenAI(base_url=os.environ["MODEL_URL"]), question, stream)


def anthropic(question, stream):
    def ask():
        settings = {"model": MODEL, "max_tokens": 99, "system": SYSTEM, "messages": messages}
        if not stream:
            return client.messages.create(**settings)
        with client.messages.stream(**settings) as events:
            return events.get_final_message()

    client, messages = Anthropic(), [{"role": "user", "content": question}]
    blocks = ask().content
    result = {"type": "tool_result", "tool_use_id": blocks[-1].id, "content": RESULT}
    messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
    return ask().content[-1].text


def gemini(question, stream):
    def ask(message):
        return list(chat.send_message_stream(message)) if stream else [chat.send_message(message)]

    client = genai.Client()
    chat = client.chats.create(model=MODEL, config={"system_instruction": SYSTEM})
    (call,) = (call for chunk in ask(question) for call in chunk.function_calls or [])
    result = genai.types.Part.from_function_response(name=call.name, response={"status": RESULT})
    return "".join(chunk.text or "" for chunk in ask(result))


def ollama(question, stream):
    def ask():
        reply = client.chat(MODEL, messages, stream=stream)
        return [chunk.message for chunk in (reply if stream else [reply])]

    client = Client()
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    message = ask()[0]
    messages += [
        message,
        {"role": "tool", "tool_name": message.tool_calls[0].function.name, "content": RESULT},
    ]
    return "".join(message.content for message in ask())


def answer(question, trial):
    return globals()[trial.variables["client"]](question, trial.variables["stream"])
