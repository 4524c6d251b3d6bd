"""An agent as pydantic-ai's quick start builds one."""

from pydantic_ai import Agent

agent = Agent("openai:gpt-4o-mini", instructions="Be brief.")


@agent.tool_plain
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return f"Sunny in {city}."


def answer(question):
    return agent.run_sync(question).output
