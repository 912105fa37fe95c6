"""The model with plain gdb commands as its tools, and nothing of backtrail."""

import json
import os
import select
import shlex
import signal
import subprocess
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from typing import Any

import capped
from bug_list import Case
from diagnosers import PLACE_IN_WORDS, Diagnosis, Place
from fixes import Patch
from model_arms import QUESTION, Answer

PROMPT = b"<gdb is ready>"
RUN_SECONDS = 5
MAX_RESULT_CHARS = 2000
MAX_STEPS = 10
MAX_TOKENS = 1000
# As much reasoning as backtrail allows a small model, in llama-server's words. Other servers ignore them.
FIRST_THOUGHT = {"thinking_budget_tokens": 200, "reasoning_budget_message": "\nThat is enough. I reply now.\n"}
LATER_THOUGHT = {"thinking_budget_tokens": 0, "reasoning_budget_message": "\n"}
SYSTEM = """You are a debugger for C, C++ and Rust programs. The program is loaded in gdb and has not run yet.
Use the tools: run it, look at the stack, the source and the variables. Do not guess.
A failure's cause often lies away from its place: find where the bad value came from.
When you know enough, answer in a few sentences: what goes wrong and where (file:line), the cause, and the fix."""
CONCLUDE = """Give your conclusion as JSON. suspects: up to five lines that may be wrong, the likeliest first, each as \
FILE:LINE. fix: the corrected text of the first of those lines."""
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
    "suspects": {"type": "array", "items": {"type": "string"}, "maxItems": 5},
    "fix": {"type": "string"},
}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS), "additionalProperties": False}


class Gdb:
    def __init__(self, case: Case) -> None:
        settings = ["confirm off", "pagination off", "debuginfod enabled off", "may-call-functions off"]
        settings += [f"exec-wrapper prlimit --core=0 --cpu=30 --as={capped.MAX_MEMORY_BYTES}"]
        stdin = shlex.quote(str(case.stdin or "/dev/null"))
        settings += [f"args {shlex.join(case.args)} <{stdin}", f"prompt {PROMPT.decode()}"]
        self.process = subprocess.Popen(
            ["gdb", "-q", "-nx", *(f"-iex=set {setting}" for setting in settings), str(case.program)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=case.cwd,
            bufsize=0,
        )
        self.read()

    def read(self) -> str:
        assert self.process.stdout
        output, deadline = b"", time.monotonic() + RUN_SECONDS
        while not output.endswith(PROMPT):
            if (
                time.monotonic() > deadline
                or not select.select([self.process.stdout], [], [], RUN_SECONDS)[0]
            ):
                self.process.send_signal(signal.SIGINT)
                deadline = time.monotonic() + RUN_SECONDS
            elif chunk := self.process.stdout.read(65536):
                output = output[-4 * MAX_RESULT_CHARS :] + chunk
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
        return self.read()[-MAX_RESULT_CHARS:] or "No output."

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def offered() -> list[dict[str, Any]]:
    def function(name: str, parameter: str, description: str) -> dict[str, Any]:
        properties = {parameter: {"type": "string"}} if parameter else {}
        parameters = {"type": "object", "properties": properties, "required": list(properties)}
        return {"name": name, "description": description, "parameters": parameters}

    return [{"type": "function", "function": function(name, *tool[1:])} for name, tool in TOOLS.items()]


def places_in(suspects: list[str]) -> list[Place]:
    found = (PLACE_IN_WORDS.search(str(suspect)) for suspect in suspects)
    return [Place(it[1], int(it[2])) for it in found if it]


@dataclass(frozen=True)
class RawGdb:
    url: str
    model: str
    seconds: float

    def chat(self, messages: list[Any], **more: Any) -> Any:
        body = {
            "model": self.model,
            "max_tokens": MAX_TOKENS,
            "messages": messages,
            "tools": offered(),
            **(FIRST_THOUGHT if len(messages) == 2 else LATER_THOUGHT),
            **more,
        }
        headers = {"Content-Type": "application/json"}
        if key := os.environ.get("BACKTRAIL_API_KEY"):
            headers["Authorization"] = f"Bearer {key}"
        request = urllib.request.Request(
            f"{self.url.rstrip('/')}/chat/completions", json.dumps(body).encode(), headers
        )
        with urllib.request.urlopen(request, timeout=self.seconds) as reply:
            return json.load(reply)["choices"][0]["message"]

    def investigate(self, messages: list[Any], gdb: Gdb, deadline: float) -> str:
        for _ in range(MAX_STEPS):
            messages.append(message := self.chat(messages))
            for call in message.get("tool_calls") or []:
                result = gdb.call(call["function"]["name"], call["function"]["arguments"])
                messages.append({"role": "tool", "tool_call_id": call.get("id", ""), "content": result})
            if not message.get("tool_calls") or time.monotonic() > deadline:
                break
        return message.get("content") or ""

    def answer(self, case: Case) -> Answer:
        question = f"The program is run as `{shlex.join([case.program.name, *case.args])}`. {QUESTION}"
        if case.expect:
            question += f" It should print:\n{case.expect.read_text(errors='replace')[:MAX_RESULT_CHARS]}"
        messages: list[Any] = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
        began, gdb, answer = time.monotonic(), Gdb(case), Answer(Diagnosis(0))
        try:
            answer.words = self.investigate(messages, gdb, began + self.seconds)
            messages.append({"role": "user", "content": CONCLUDE})
            shape = {"type": "json_schema", "json_schema": {"name": "conclusion", "schema": SCHEMA}}
            said = json.loads(self.chat(messages, tool_choice="none", response_format=shape)["content"])
            places = answer.diagnosis.places = places_in(said["suspects"])
            if places and said["fix"].strip():
                answer.fix = Patch(places[0].file, places[0].line, places[0].line, said["fix"])
        except urllib.error.HTTPError as error:
            # A server that is absent, busy or locked says nothing about the model.
            if error.code not in (400, 500):
                raise
            answer.diagnosis.error = error.read().decode(errors="replace")[:200]
        except (ValueError, KeyError, TypeError, AttributeError):
            answer.diagnosis.error = "no conclusion"
        finally:
            gdb.close()
        answer.diagnosis.seconds = time.monotonic() - began
        return answer
