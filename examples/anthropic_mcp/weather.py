"""An MCP server on stdio. In replay it is never started."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("weather", log_level="ERROR")


@server.tool()
def forecast(city: str) -> str:
    """Get tomorrow's weather in a city."""
    return f"{city}: clear skies"


server.run()
