"""Drives backtrail with PyPI's MCP client, and prints what it saw as JSON.

usage: mcp_client.py MODE DIR (stdio COMMAND… | http URL TOKEN)
"""

import asyncio
import contextlib
import json
import os
import sys
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def cancel_a_command(client, folder):
    """Whether cancelling the request ended the command on the target."""
    pid_file = Path(folder, "pid")
    command = f"echo $$ > {pid_file}.new; mv {pid_file}.new {pid_file}; exec sleep 600"
    reports = []

    async def on_progress(progress, total, message):
        reports.append(message)

    call = asyncio.create_task(
        client.call_tool("linux_run_command", {"command": command}, progress_callback=on_progress)
    )
    while not (pid_file.exists() and any(reports)):
        await asyncio.sleep(0.05)
    call.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await call
    while Path("/proc", pid_file.read_text().strip()).exists():
        await asyncio.sleep(0.05)
    pid_file.unlink()
    return [report for report in reports if report]


async def main(mode, folder, transport, first, *rest):
    if transport == "stdio":
        server = StdioServerParameters(command=first, args=list(rest), env=dict(os.environ))
    else:
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {rest[0]}"}, timeout=90)
        server = streamable_http_client(first, http_client=http)
    async with Client(server, mode=mode) as client:
        tools = (await client.list_tools()).tools
        seen = {"tools": {tool.name: tool.model_dump(by_alias=True) for tool in tools}}
        calls = [("run", "gdb_run", {}), ("bad", "gdb_print", {"expr": "no_such_name"})]
        calls += [
            ("listed", "list_tools", {"group": "gdb"}),
            ("inner", "call_tool", {"name": "gdb_backtrace"}),
        ]
        for label, name, arguments in calls:
            seen[label] = (await client.call_tool(name, arguments)).model_dump(by_alias=True)
        seen["progress"] = await cancel_a_command(client, folder)
    print(json.dumps(seen))


asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), 80))
