"""Answers the queries of the live tools."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, Any

import gdb

from gdb_runtime import Refused
from live_expression import Evaluator
from value_containers import Container, Keyed, behind_pointers
from value_memory import Memory
from value_tree import Tree, elements, render_entry, type_name

if TYPE_CHECKING:
    from value_tree import Node

Query = dict[str, Any]


def opened(query: Query, evaluator: Evaluator) -> Container:
    value = evaluator.evaluate(query["expression"])
    found = behind_pointers(value, evaluator.memory)
    if found is None:
        raise Refused(
            f"{query['expression']} is of type {type_name(value.type)}, not a container. Use evaluate."
        )
    return found


def evaluate(query: Query, evaluator: Evaluator, tree: Tree) -> Node:
    return tree.node(query["expression"], evaluator.evaluate(query["expression"]), 0)


def map_get(query: Query, evaluator: Evaluator, tree: Tree) -> Node:
    found, name = opened(query, evaluator), f"{query['expression']}[{query['key']}]"
    if not isinstance(found, Keyed):
        return {**tree.node(name, evaluator.element(found, query["key"]), 0), "found": True, "count": 1}
    entries, scanned = found.find(evaluator.key(found, query["key"]))
    node: Node = {"name": name, "type": type_name(found.item if found.mapped is None else found.mapped)}
    if found.is_multi and entries:
        shown = entries[: tree.max_children]
        node["children"] = [tree.node(f"[{index}]", found.element(it), 1) for index, it in enumerate(shown)]
        node.update(size=len(entries), truncated=len(entries) > len(shown))
    elif entries:
        node = tree.node(name, found.element(entries[0]), 0)
    return {**node, "found": bool(entries), "count": len(entries), "scanned": scanned}


def enumerate_page(query: Query, evaluator: Evaluator, tree: Tree) -> Node:
    found, offset = opened(query, evaluator), query["offset"]
    # One more is asked for, so that a walk that should end here is seen to.
    page = list(islice(elements(found, min(offset, found.size)), query["limit"] + 1))[: query["limit"]]
    if page and page[0].value.address is not None:
        # A dangling container must fail as a whole.
        found.memory.read(int(page[0].value.address), 1)
    children = [tree.child(child, 1) for child in page]
    end = offset + len(children)
    return {
        "name": query["expression"],
        "type": type_name(found.value.type),
        "size": found.size,
        "offset": offset,
        "children": children,
        "next_offset": end if end < found.size else None,
    }


QUERIES = {"evaluate": evaluate, "map_get": map_get, "enumerate": enumerate_page}


def describe(query: Query, node: Node) -> str:
    if query["query"] == "enumerate":
        lines = [f"{node['name']}: {node['type']}, size {node['size']}", *map(render_entry, node["children"])]
        return "\n".join(
            lines + [f"… more from offset {node['next_offset']}"] * (node["next_offset"] is not None)
        )
    return render_entry(node) if node.get("found", True) else f"{node['name']}: not found."


def answer(query: Query, limits: dict[str, Any], prefers_globals: bool) -> dict[str, Any]:
    seconds = limits.pop("seconds")
    memory = Memory(seconds, f"The read took over {seconds:g} s. Ask for less, or raise eval_seconds.")
    try:
        node = QUERIES[query["query"]](query, Evaluator(memory, prefers_globals), Tree(memory, **limits))
    except gdb.MemoryError as error:
        raise Refused(f"{error}. A pointer on the way is dangling, or the data is corrupt.") from error
    return {"tree": node, "text": describe(query, node)}
