"""The MCP server, through which a seat's agent asks and steers. Only `heartbeatd mcp` imports it.

server    offers the tools over the official SDK
tools     the ten tools, whose names, arguments and docstrings join the agent's prompt
seat      opens the database, confined to the seat and to what a model may read
silences  limits what the agent silences, and tells the owner of it
"""
