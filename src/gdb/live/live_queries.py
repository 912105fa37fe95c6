"""The entry point: answers one query, as a line of JSON."""

from __future__ import annotations

import json
from typing import Any

import gdb

from live_containers import Bits, Container, Keyed, behind_pointers
from live_expression import Evaluator
from live_memory import LiveError, Memory
from live_tree import Builder, Node, type_name

Request = dict[str, Any]


def opened(request: Request, evaluator: Evaluator) -> Container:
    value = evaluator.evaluate(request["expression"])
    found = behind_pointers(value, evaluator.memory)
    if found is None:
        raise LiveError(
            f"{request['expression']} is of type {type_name(value.type)}, not a container. Use evaluate."
        )
    return found


def evaluate(request: Request, evaluator: Evaluator, builder: Builder) -> Node:
    return builder.node(request["expression"], evaluator.evaluate(request["expression"]), 0)


def map_get(request: Request, evaluator: Evaluator, builder: Builder) -> Node:
    found, name = opened(request, evaluator), f"{request['expression']}[{request['key']}]"
    if not isinstance(found, Keyed):
        return {**builder.node(name, evaluator.element(found, request["key"]), 0), "found": True, "count": 1}
    entries, scanned = found.find(evaluator.key(found, request["key"]))
    node: Node = {"name": name, "type": type_name(found.item if found.mapped is None else found.mapped)}
    if found.is_multi and entries:
        shown = entries[: builder.max_children]
        node["children"] = [
            builder.node(f"[{index}]", found.element(it), 1) for index, it in enumerate(shown)
        ]
        node.update(size=len(entries), truncated=len(entries) > len(shown))
    elif entries:
        node = builder.node(name, found.element(entries[0]), 0)
    return {**node, "found": bool(entries), "count": len(entries), "scanned": scanned}


def enumerate_page(request: Request, evaluator: Evaluator, builder: Builder) -> Node:
    found, offset = opened(request, evaluator), request["offset"]
    entries = found.page(min(offset, found.size), request["limit"])
    if entries and not isinstance(found, Bits):
        # A dangling container must fail as a whole.
        found.memory.read(entries[0], 1)
    children = [builder.entry(found, entry, offset + index, 1) for index, entry in enumerate(entries)]
    end = offset + len(children)
    return {
        "name": request["expression"],
        "type": type_name(found.value.type),
        "size": found.size,
        "offset": offset,
        "children": children,
        "next_offset": end if end < found.size else None,
    }


QUERIES = {"evaluate": evaluate, "map_get": map_get, "enumerate": enumerate_page}


def prepare(request: Request) -> tuple[Evaluator, Builder]:
    """The part of a query that needs no pause."""
    memory = Memory(request["seconds"])
    return Evaluator(memory, request["prefers_globals"]), Builder(memory, request["limits"])


def answer(request: Request, prepared: tuple[Evaluator, Builder] | None = None) -> dict[str, Any]:
    try:
        return {"node": QUERIES[request["query"]](request, *(prepared or prepare(request)))}
    except gdb.MemoryError as error:
        return {"error": f"{error}. A pointer on the way is dangling, or the data is corrupt."}
    except (LiveError, gdb.error, RuntimeError, ValueError, OverflowError) as error:
        return {"error": str(error)}


def print_answer(result: dict[str, Any]) -> None:
    gdb.write(f"\nlive-answer {json.dumps(result)}\n")


def serve(request: str) -> None:
    print_answer(answer(json.loads(request)))
