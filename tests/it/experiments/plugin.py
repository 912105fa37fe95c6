"""A plugin written with the official MCP package."""

import os
import subprocess
import sys
import time
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("bench")


@server.tool()
async def voltage(rail: str, context: Context) -> float:
    """Measure a rail."""
    await context.warning(f"probing {rail}")
    print("relay clicked", file=sys.stderr, flush=True)
    return 3.3


@server.tool()
def power(on: bool) -> str:
    return f"power is {'on' if on else 'off'}"


@server.tool()
def flood() -> str:
    return "x" * (5 << 20)


@server.tool()
async def soak(marker: str) -> str:
    try:
        Path(marker).write_text("begun")
        await anyio.sleep(600)
    finally:
        Path(marker).write_text("ended")
    return "soaked"


@server.tool()
def helper() -> int:
    quiet = subprocess.DEVNULL
    return subprocess.Popen(["sleep", "600"], stdin=quiet, stdout=quiet, stderr=quiet).pid


@server.tool()
def crash() -> str:
    print("fuse blown", file=sys.stderr, flush=True)
    os._exit(9)


@server.tool()
def hang() -> str:
    time.sleep(600)
    return "awake"


server.run()
