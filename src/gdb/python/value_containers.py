"""The containers of libstdc++ and libc++, read from memory. No walk trusts a size or a link."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import gdb

import value_hashes
import value_keys
from gdb_runtime import Refused
from value_keys import Key
from value_memory import (
    Memory,
    address_of,
    aligned,
    held_pointer,
    is_libcxx,
    is_string,
    plain,
    size_of,
    template_name,
    unreferenced,
    value_at,
)

MAX_SIZE = 1 << 40
# A red-black tree of any size that fits in memory is less deep.
MAX_TREE_DEPTH = 128
MAX_INDIRECTIONS = 8
MAX_HASH_SAMPLES = 200


def member_address(value: gdb.Value, *names: str) -> int:
    """Of the member, under whichever name this release of the library gives it."""
    for name in names:
        try:
            return address_of(value[name])
        except gdb.error:
            continue
    raise Refused(f"The layout of {value.type} is not known: it has no member {names[0]}.")


class Container:
    """An entry is a number that `element`, and for a keyed container `key`, turn into a value."""

    size = 0

    def __init__(self, value: gdb.Value, memory: Memory) -> None:
        self.value, self.memory, self.kind = value, memory, plain(value.type)
        self.address = address_of(value)
        self.is_libcxx = is_libcxx(self.kind)
        is_array = self.kind.code == gdb.TYPE_CODE_ARRAY
        self.item = self.kind.target() if is_array else self.kind.template_argument(0)
        self.open()
        self.check(0 <= self.size < MAX_SIZE, f"it claims {self.size} elements")

    def open(self) -> None:
        raise NotImplementedError

    def entries(self, start: int) -> Iterable[int]:
        raise NotImplementedError

    def element(self, entry: int) -> gdb.Value:
        return value_at(self.item, entry)

    def page(self, start: int, count: int) -> list[int]:
        # One more is asked for, so that a walk that should end here is seen to.
        return list(islice(self.entries(start), count + 1))[:count]

    def check(self, holds: bool, problem: str) -> None:
        if not holds:
            raise Refused(f"The container is corrupt, or was caught in the middle of a change: {problem}.")

    def checked(self, nodes: Iterable[int]) -> Iterator[int]:
        seen: set[int] = set()
        for node in nodes:
            self.check(node not in seen, f"its links form a cycle at {node:#x}")
            self.check(len(seen) < self.size, f"it has more than the {self.size} elements that it claims")
            seen.add(node)
            yield node
        self.check(len(seen) == self.size, f"it claims {self.size} elements and has {len(seen)}")

    def chain(self, node: int, end: int, link: int) -> Iterator[int]:
        while node != end:
            self.check(node != 0, "a link is null")
            yield node
            node = self.memory.word_at(node + link)


class Array(Container):
    def open(self) -> None:
        self.start, self.stride = self.address, size_of(plain(self.item))
        is_std = self.kind.code != gdb.TYPE_CODE_ARRAY
        self.size = int(self.kind.template_argument(1)) if is_std else self.kind.sizeof // self.stride

    def entries(self, start: int) -> Iterable[int]:
        return range(self.start + start * self.stride, self.start + self.size * self.stride, self.stride)


class Vector(Array):
    def open(self) -> None:
        self.stride = size_of(plain(self.item))
        first = (
            member_address(self.value, "__begin_")
            if self.is_libcxx
            else address_of(self.value["_M_impl"]["_M_start"])
        )
        self.start, end, limit = self.memory.words(first, 3)
        is_sound = self.start <= end <= limit and (end - self.start) % self.stride == 0
        self.check(is_sound, f"it starts at {self.start:#x}, ends at {end:#x} and has room up to {limit:#x}")
        self.size = (end - self.start) // self.stride


class Bits(Container):
    def open(self) -> None:
        if self.is_libcxx:
            self.start, self.size = self.memory.words(member_address(self.value, "__begin_"), 2)
        else:
            first, last = self.value["_M_impl"]["_M_start"], self.value["_M_impl"]["_M_finish"]
            self.start = int(first["_M_p"])
            self.size = 8 * (int(last["_M_p"]) - self.start) + int(last["_M_offset"])

    def entries(self, start: int) -> Iterable[int]:
        return range(start, self.size)

    def element(self, entry: int) -> gdb.Value:
        index, bit = divmod(entry, 8 * self.memory.word)
        return gdb.Value(self.memory.word_at(self.start + index * self.memory.word) >> bit & 1).cast(
            self.item
        )


class Deque(Container):
    def open(self) -> None:
        self.stride, words = size_of(plain(self.item)), self.memory.words
        if self.is_libcxx:
            self.block = 4096 // self.stride if self.stride < 256 else 16
            self.blocks, end = words(address_of(self.value["__map_"]["__begin_"]), 2)
            self.skipped, self.size = words(member_address(self.value, "__start_"), 2)
            room = (end - self.blocks) // self.memory.word * self.block
            self.check(
                self.size == 0 or self.skipped + self.size <= room, "it claims more than its blocks hold"
            )
        else:
            self.block = max(1, 512 // self.stride)
            cursor, first, _, self.blocks = words(address_of(self.value["_M_impl"]["_M_start"]), 4)
            end, end_first, _, end_block = words(address_of(self.value["_M_impl"]["_M_finish"]), 4)
            self.skipped, last = (cursor - first) // self.stride, (end - end_first) // self.stride
            self.check(
                0 <= self.skipped < self.block and 0 <= last < self.block, "an end is outside its block"
            )
            self.size = (end_block - self.blocks) // self.memory.word * self.block + last - self.skipped

    def entries(self, start: int) -> Iterable[int]:
        for index in range(self.skipped + start, self.skipped + self.size):
            block, slot = divmod(index, self.block)
            yield self.memory.word_at(self.blocks + block * self.memory.word) + slot * self.stride


class List(Container):
    def open(self) -> None:
        if self.is_libcxx:
            self.end, self.link = member_address(self.value, "__end_"), self.memory.word
        else:
            self.end, self.link = address_of(self.value["_M_impl"]["_M_node"]), 0
        self.size = self.memory.word_at(self.end + 2 * self.memory.word)

    def entries(self, start: int) -> Iterable[int]:
        offset = aligned(2 * self.memory.word, self.item)
        nodes = self.chain(self.memory.word_at(self.end + self.link), self.end, self.link)
        return (node + offset for node in islice(self.checked(nodes), start, None))


class Keyed(Container):
    """A map or a set. Its entries are the addresses of its nodes."""

    def lay_out(self, header_size: int) -> None:
        name = template_name(self.kind)
        self.is_multi, self.key_type = "multi" in name, plain(self.item)
        self.mapped = self.kind.template_argument(1) if name.endswith("map") else None
        self.policy = plain(self.kind.template_argument(1 if self.mapped is None else 2))
        self.key_offset = self.element_offset = aligned(header_size, self.item)
        if self.mapped is not None:
            self.key_offset = aligned(self.key_offset, self.mapped)
            self.element_offset = self.key_offset + aligned(size_of(self.key_type), self.mapped)
        # No program can change how the library orders and hashes these.
        self.is_builtin = is_string(self.key_type) or self.key_type.code in (
            gdb.TYPE_CODE_INT,
            gdb.TYPE_CODE_CHAR,
        )

    def nodes(self) -> Iterator[int]:
        raise NotImplementedError

    def seek(self, wanted: Key, key_of: Callable[[int], Key]) -> tuple[list[int], bool]:
        """The nodes that a quick search finds, and whether those are certain to be all."""
        raise NotImplementedError

    def entries(self, start: int) -> Iterable[int]:
        return islice(self.checked(self.nodes()), start, None)

    def key(self, entry: int) -> gdb.Value:
        return value_at(self.item, entry + self.key_offset)

    def element(self, entry: int) -> gdb.Value:
        return value_at(self.item if self.mapped is None else self.mapped, entry + self.element_offset)

    def find(self, wanted: Key) -> tuple[list[int], bool]:
        """The entries with that key, and whether it took a scan."""
        read = value_keys.reader(self.key_type, self.memory)

        def key_of(node: int) -> Key:
            return read(node + self.key_offset)

        found, is_certain = self.seek(wanted, key_of)
        if is_certain or found and not self.is_multi:
            return found, False
        matches = (node for node in self.entries(0) if key_of(node) == wanted)
        return list(matches if self.is_multi else islice(matches, 1)), True


class Tree(Keyed):
    def open(self) -> None:
        word = self.memory.word
        if self.is_libcxx:
            tree = self.value["__tree_"]
            self.root = self.memory.word_at(member_address(tree, "__pair1_", "__end_node_"))
            self.size = self.memory.word_at(member_address(tree, "__pair3_", "__size_"))
            # A small key sits in the padding behind the node's colour.
            self.links = 0
            self.lay_out(3 * word + 1)
        else:
            _, self.root, _, _, self.size = self.memory.words(
                address_of(self.value["_M_t"]["_M_impl"]["_M_header"]), 5
            )
            self.links = 2 * word
            self.lay_out(4 * word)

    def nodes(self) -> Iterator[int]:
        node = self.root
        above: list[tuple[int, int]] = []
        while node or above:
            while node:
                left, right = self.memory.words(node + self.links, 2)
                above.append((node, right))
                self.check(len(above) < MAX_TREE_DEPTH, f"its links form a cycle at {node:#x}")
                node = left
            parent, node = above.pop()
            yield parent

    def seek(self, wanted: Key, key_of: Callable[[int], Key]) -> tuple[list[int], bool]:
        order = template_name(self.policy)
        found: list[int] = []
        seen: set[int] = set()

        def descend(node: int, depth: int) -> None:
            while node:
                self.check(
                    node not in seen and depth < MAX_TREE_DEPTH, f"its links form a cycle at {node:#x}"
                )
                seen.add(node)
                (left, right), key, depth = self.memory.words(node + self.links, 2), key_of(node), depth + 1
                if key == wanted:
                    if self.is_multi:
                        descend(left, depth)
                    found.append(node)
                    node = right if self.is_multi else 0
                else:
                    node = left if (wanted < key) != (order == "greater") else right

        self.check(bool(self.root) == bool(self.size), f"its root does not fit its size of {self.size}")
        try:
            descend(self.root, 0)
        except TypeError:
            return [], False
        return found, order in ("less", "greater") and self.has_library_policy()

    def has_library_policy(self) -> bool:
        compared = str(self.policy.tag).partition("<")[2][:-1].strip()
        is_plain_string = "basic_string" not in compared or "<char, std::" in compared
        is_own_type = compared == "void" or plain(self.policy.template_argument(0)) == self.key_type
        is_wide = is_string(self.key_type) and "<char, std::" not in str(self.key_type.tag)
        return self.is_builtin and is_plain_string and is_own_type and not is_wide


class Table(Keyed):
    def open(self) -> None:
        if self.is_libcxx:
            table = self.value["__table_"]
            self.buckets, self.bucket_count = self.memory.words(member_address(table, "__bucket_list_"), 2)
            self.first = self.memory.word_at(member_address(table, "__p1_", "__first_node_"))
            self.size = self.memory.word_at(member_address(table, "__p2_", "__size_"))
        else:
            state = self.memory.words(address_of(self.value["_M_h"]["_M_buckets"]), 4)
            self.buckets, self.bucket_count, self.first, self.size = state
        self.lay_out((2 if self.is_libcxx else 1) * self.memory.word)

    def nodes(self) -> Iterator[int]:
        return self.chain(self.first, 0, 0)

    def bucket(self, key: Key) -> int | None:
        """Where std::hash would put the key."""
        code = None
        if isinstance(key, int):
            code = key % (1 << 8 * self.memory.word)
        elif isinstance(key, bytes) and self.memory.word == 8 and self.memory.is_little:
            code = value_hashes.city(key) if self.is_libcxx else value_hashes.murmur(key)
        elif isinstance(key, tuple) and len(key) == 1:
            # A guess: the hash of a wrapper is often that of what it wraps.
            return self.bucket(key[0])
        return None if code is None else code % self.bucket_count

    def seek(self, wanted: Key, key_of: Callable[[int], Key]) -> tuple[list[int], bool]:
        if self.size == 0 or self.bucket_count == 0 or not self.first:
            return [], False
        bucket = self.bucket(wanted)
        if bucket is None:
            return [], False
        # A bucket points to the node before its first one.
        before = self.memory.word_at(self.buckets + bucket * self.memory.word)
        found: list[int] = []
        seen: set[int] = set()
        for node in self.chain(before and self.memory.word_at(before), 0, 0):
            self.check(node not in seen, f"its links form a cycle at {node:#x}")
            seen.add(node)
            key = key_of(node)
            if key == wanted:
                found.append(node)
            elif self.bucket(key) not in (bucket, None):
                break
        return found, self.is_hash_known(wanted, key_of)

    def is_hash_known(self, wanted: Key, key_of: Callable[[int], Key]) -> bool:
        is_library = (
            template_name(self.policy) == "hash" and plain(self.policy.template_argument(0)) == self.key_type
        )
        is_word = self.key_type.sizeof <= self.memory.word
        if not (is_library and self.is_builtin and (is_word or is_string(self.key_type))):
            return False
        if self.is_libcxx and isinstance(wanted, bytes):
            # libc++ has a formula for each range of lengths, and has changed one between releases. A node keeps
            # its hash, so a key from the same range shows whether this is the formula in use.
            for node in islice(self.nodes(), MAX_HASH_SAMPLES):
                key = key_of(node)
                if value_hashes.city_range(len(key)) == value_hashes.city_range(len(wanted)):
                    return value_hashes.city(key) == self.memory.word_at(node + self.memory.word)
            return False
        bucket = self.bucket(key_of(self.first))
        before = bucket is not None and self.memory.word_at(self.buckets + bucket * self.memory.word)
        return bool(before) and self.memory.word_at(before) == self.first


KINDS: dict[str, type[Container]] = {
    "array": Array,
    "vector": Vector,
    "deque": Deque,
    "list": List,
    **dict.fromkeys(("map", "multimap", "set", "multiset"), Tree),
    **dict.fromkeys(("unordered_map", "unordered_multimap", "unordered_set", "unordered_multiset"), Table),
}


def container(value: gdb.Value, memory: Memory) -> Container | None:
    """None for a value that is not one."""
    kind = plain(value.type)
    if kind.code == gdb.TYPE_CODE_ARRAY:
        return Array(value, memory)
    name = template_name(kind)
    if name in KINDS and str(kind.tag).startswith("std::__debug::"):
        base = next(field for field in kind.fields() if template_name(plain(field.type)) == name)
        return container(value[base], memory)
    if name == "vector" and plain(kind.template_argument(0)).code == gdb.TYPE_CODE_BOOL:
        return Bits(value, memory)
    return KINDS[name](value, memory) if name in KINDS else None


def behind_pointers(value: gdb.Value, memory: Memory) -> Container | None:
    """Also looks through references, pointers, smart pointers and a class that derives from a container."""
    for _ in range(MAX_INDIRECTIONS):
        value = unreferenced(value)
        found, kind = container(value, memory), plain(value.type)
        if found is not None:
            return found
        pointer = value if kind.code == gdb.TYPE_CODE_PTR else held_pointer(value)
        if pointer is not None:
            if int(pointer) == 0:
                raise Refused("The pointer is null.")
            value = pointer.dereference()
        elif kind.code == gdb.TYPE_CODE_STRUCT and kind.fields() and kind.fields()[0].is_base_class:
            value = value[kind.fields()[0]]
        else:
            break
    return None
