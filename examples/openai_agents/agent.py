"""An openai-agents agent with one local tool."""

from agents import Agent, Runner, function_tool


@function_tool
def forecast(city: str) -> str:
    """Get tomorrow's weather in a city."""
    return f"{city}: clear skies"


planner = Agent(
    name="planner",
    instructions="You are a picnic planner.",
    model="gpt-4.1-mini-2025-04-14",
    tools=[forecast],
)
print(Runner.run_sync(planner, "Is tomorrow a good day for a picnic in Oslo?").final_output)
