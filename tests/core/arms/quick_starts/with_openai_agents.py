"""An agent as the OpenAI Agents SDK's quick start builds one."""

from agents import Agent, Runner, function_tool


@function_tool
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return f"Sunny in {city}."


agent = Agent(name="Assistant", instructions="Be brief.", tools=[get_weather])


async def answer(question):
    return (await Runner.run(agent, question)).final_output
