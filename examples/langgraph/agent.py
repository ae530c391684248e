"""A LangGraph agent with one local tool."""

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def forecast(city: str) -> str:
    """Get tomorrow's weather in a city."""
    return f"{city}: clear skies"


model = ChatOpenAI(model="gpt-4.1-mini-2025-04-14").bind_tools([forecast])
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([forecast]))
graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")

messages = [("system", "You are a travel adviser."), ("user", "Should I pack an umbrella for Oslo?")]
print(graph.compile().invoke({"messages": messages})["messages"][-1].content)
