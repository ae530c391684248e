"""A LangGraph graph whose parallel branches write to one inbox as they finish."""

from typing import TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph

model, inbox = ChatOpenAI(model="gpt-test"), []


class State(TypedDict):
    number: int


def branch(name):
    def node(state):
        model.invoke(f"{state['number']} {name}")
        inbox.append(name)

    return node


builder = StateGraph(State)
for name in "abcd":
    builder.add_node(name, branch(name)).add_edge(START, name)
graph = builder.compile()
for number in range(8):
    graph.invoke({"number": number})
    print("".join(inbox))
    inbox.clear()
