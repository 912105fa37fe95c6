"""The model with plain gdb commands as its tools, and nothing of backtrail."""

import json
import os
import select
import signal
import subprocess
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from typing import Any

from cases import Case

PROMPT = b"<gdb is ready>"
RUN_SECONDS = 5
MAX_RESULT_CHARS = 2000
SYSTEM = """You are a debugger for C, C++ and Rust programs. The program is loaded in gdb and has not run yet.
Use the tools: run it, look at the stack, the source and the variables. Do not guess.
A failure's cause often lies away from its place: find where the bad value came from.
When you know enough, answer in a few sentences: what goes wrong and where (file:line), the cause, and the fix."""
CONCLUDE = """Give your conclusion as JSON. fault_line: the number of the line at which the failure shows. why: the \
cause in one sentence. cause_line: the number of the line that is wrong. fix: the corrected text of that line."""
# Name: gdb's command, its argument, and what it is for.
TOOLS = {
    "gdb_run": ("run", "", "Run the program to a breakpoint, a crash or its end. It is paused after 5 s."),
    "gdb_backtrace": ("backtrace 12", "", "Show the call stack."),
    "gdb_list": ("list", "location", "Show the source of a function or around a line."),
    "gdb_print": ("print", "expr", "Print an expression."),
    "gdb_locals": ("info locals", "", "Show the local variables."),
    "gdb_up": ("up", "", "Select the calling frame."),
    "gdb_break": ("break", "location", "Set a breakpoint at a function or a line."),
    "gdb_continue": ("continue", "", "Continue to the next stop."),
    "gdb_next": ("next", "", "Run one line."),
}
FIELDS = {
    "fault_line": {"type": "integer"},
    "why": {"type": "string", "maxLength": 200},
    "cause_line": {"type": "integer"},
    "fix": {"type": "string", "maxLength": 160},
}


@dataclass
class Server:
    url: str
    model: str | None
    max_steps: int
    max_tokens: int

    def chat(self, body: dict[str, Any]) -> Any:
        body = {"model": self.model or "default", "temperature": 0, "max_tokens": self.max_tokens, **body}
        headers = {"Content-Type": "application/json"}
        if key := os.environ.get("BACKTRAIL_API_KEY"):
            headers["Authorization"] = f"Bearer {key}"
        url = f"{self.url.rstrip('/')}/chat/completions"
        with urllib.request.urlopen(
            urllib.request.Request(url, json.dumps(body).encode(), headers), timeout=900
        ) as reply:
            return json.load(reply)


class Gdb:
    def __init__(self, command: list[str]) -> None:
        settings = ["confirm off", "pagination off", "debuginfod enabled off", "may-call-functions off"]
        options = [f"-iex=set {setting}" for setting in [*settings, f"prompt {PROMPT.decode()}"]]
        self.process = subprocess.Popen(
            ["gdb", "-q", "-nx", *options, "--args", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "ASAN_OPTIONS": "abort_on_error=1:detect_leaks=0"},
            cwd=os.path.dirname(command[0]),
            bufsize=0,
        )
        self.read()

    def read(self) -> str:
        assert self.process.stdout
        output = b""
        while not output.endswith(PROMPT):
            if not select.select([self.process.stdout], [], [], RUN_SECONDS)[0]:
                self.process.send_signal(signal.SIGINT)
            elif chunk := self.process.stdout.read(65536):
                output += chunk
            else:
                break
        lines = output.removesuffix(PROMPT).decode(errors="replace").splitlines()
        return "\n".join(line for line in lines if line and "thread_db" not in line)

    def call(self, name: str, arguments: str) -> str:
        if name not in TOOLS:
            return f"There is no tool {name}."
        command, parameter, _ = TOOLS[name]
        try:
            argument = " ".join(str(json.loads(arguments)[parameter]).split()) if parameter else ""
        except (ValueError, KeyError, TypeError):
            return f"{name} needs the argument {parameter}."
        assert self.process.stdin
        self.process.stdin.write(f"{command} {argument}\n".encode())
        return self.read()[:MAX_RESULT_CHARS] or "No output."

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def offered() -> list[dict[str, Any]]:
    def function(name: str, parameter: str, description: str) -> dict[str, Any]:
        properties = {parameter: {"type": "string"}} if parameter else {}
        parameters = {"type": "object", "properties": properties, "required": list(properties)}
        return {"name": name, "description": description, "parameters": parameters}

    return [{"type": "function", "function": function(name, *tool[1:])} for name, tool in TOOLS.items()]


def investigate(case: Case, command: list[str], server: Server) -> dict[str, Any]:
    question = f"The program is {case.name}, built from {case.file}. {case.about['question']}"
    messages: list[Any] = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    result: dict[str, Any] = {"usage": [], "answer": "", "conclusion": None, "trouble": None}
    began, gdb = time.monotonic(), Gdb(command)
    made: list[tuple[str, str, str]] = []

    def ask(**more: Any) -> Any:
        reply = server.chat({"messages": messages, "tools": offered(), **more})
        usage = reply.get("usage") or {}
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
        result["usage"].append([usage.get("prompt_tokens", 0), cached, usage.get("completion_tokens", 0)])
        return reply["choices"][0]["message"]

    try:
        for _ in range(server.max_steps):
            messages.append(message := ask())
            for call in message.get("tool_calls") or []:
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                made.append((name, arguments, gdb.call(name, arguments)))
                messages.append({"role": "tool", "tool_call_id": call.get("id", ""), "content": made[-1][2]})
            if not message.get("tool_calls"):
                result["answer"] = message.get("content") or ""
                result["first_answer_seconds"] = time.monotonic() - began
                break
        messages.append({"role": "user", "content": CONCLUDE})
        schema = {
            "type": "object",
            "properties": FIELDS,
            "required": list(FIELDS),
            "additionalProperties": False,
        }
        shape = {"type": "json_schema", "json_schema": {"name": "conclusion", "schema": schema}}
        said = json.loads(ask(tool_choice="none", response_format=shape)["content"])
        places = {key: {"file": case.file, "line": said[f"{key}_line"]} for key in ("fault", "cause")}
        result["conclusion"] = {**places, "why": said["why"], "fix": said["fix"]}
    except urllib.error.HTTPError as error:
        # A server that is absent, busy or locked says nothing about the model.
        if error.code not in (400, 500):
            raise
        result["trouble"] = "overflow" if b"context" in error.read() else "empty"
    except (ValueError, KeyError, TypeError):
        pass
    finally:
        gdb.close()
    if any(made.count(call) >= 3 for call in made):
        result["trouble"] = "loop"
    elif not result["answer"].strip() and not result["conclusion"]:
        result["trouble"] = result["trouble"] or "empty"
    result.setdefault("first_answer_seconds", time.monotonic() - began)
    return {**result, "calls": [name for name, _, _ in made]}
