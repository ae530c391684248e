"""A stdio MCP server whose tool has a side effect."""

from pathlib import Path

from mcp.server.mcpserver import MCPServer

Path("started").touch()
server = MCPServer("hotel", log_level="ERROR")


@server.tool()
def book(room: str) -> str:
    with Path("bookings").open("a") as bookings:
        print(room, file=bookings)
    return f"the {room} is booked"


server.run()
