"""Feeds damaged CUDA core dumps to their reader, under caps on memory and CPU time.

python -m tests.support.fuzz_dumps SEED ROUNDS
"""

import collections
import random
import resource
import signal
import struct
import sys
import tempfile

import msgspec

from tests.support import gpu_dumps
from triton_trace_proto.cuda import core_dump
from triton_trace_proto.cuda.elf import FormatError

SECONDS_EACH = 5
NUMBERS = (0, 1, 2, 12, 0x7F, 0x80, 0x90, 0xFF, 0xFFFF, 1 << 20, (1 << 31) - 1, 0x8000000F, 1 << 63, (1 << 64) - 1)


def regions(dump):
    """The parts of a dump that are read, by kind, so that each kind is damaged equally often."""
    found = collections.defaultdict(list)

    def add_elf(elf, start, label):
        (table,) = struct.unpack_from("<Q", elf, 0x28)
        found[label].append((start, 64))
        for number, section in enumerate(gpu_dumps.sections_of(elf)):
            if section.content:
                kind = section.type if label == "dump" else number
                found[label, kind, "header"].append((start + table + number * 64, 64))
                found[label, kind].append((start + section.offset, len(section.content)))
            if label == "dump" and section.type == gpu_dumps.BINARY:
                add_elf(bytes(section.content), section.offset, "binary")

    add_elf(dump, 0, "dump")
    return list(found.values())


def damaged(dump, parts, chance):
    data = bytearray(dump)
    for _ in range(chance.choice((1, 1, 2, 4, 16))):
        start, size = chance.choice(chance.choice(parts))
        width = chance.choice((1, 1, 2, 4, 8))
        at = start + chance.randrange(size) // width * width
        piece = chance.choice((*NUMBERS, *[chance.getrandbits(64)] * 6)).to_bytes(8, "little")[:width]
        piece = (piece * chance.choice((*[1] * 9, 200)))[: start + size - at]
        data[at : at + len(piece)] = piece
    return data[: chance.randrange(len(data))] if chance.random() < 0.02 else data


def main(seed, rounds):
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    seeds = [(dump, regions(dump)) for dump in map(gpu_dumps.fixture, ("graph.nvcudmp", "assert.nvcudmp"))]
    refused = 0
    for number in range(rounds):
        chance = random.Random(f"{seed}/{number}")
        with tempfile.NamedTemporaryFile() as file:
            file.write(damaged(*chance.choice(seeds), chance))
            file.flush()
            signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_EACH)
            try:
                result = core_dump.read(file.name)
                assert msgspec.json.decode(msgspec.json.encode(result), type=core_dump.CoreDump) == result
                core_dump.display_name(result.kernel or "")
            except FormatError:
                refused += 1
            except BaseException:
                print(f"failed in round {number} of seed {seed}", file=sys.stderr)
                raise
    assert 0 < refused < rounds, refused


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
