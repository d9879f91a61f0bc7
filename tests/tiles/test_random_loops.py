"""On seeded random kernels, the pass never makes a schedule that a checker has to refuse."""

import random

import pytest
from tiles.loops import Scheduled, kernel

HALF = "!pto.tile_buf<vec, 8x256xf32>"
PLACES = {"p0": 0, "p1": 1, "p2": 2, "p3": 3, "h": (0.5, HALF)}


class Writer:
    """As a front end does, it makes a new tile for each use, at one of a few addresses."""

    def __init__(self, seed):
        self.random, self.lines, self.count = random.Random(seed), [], 0

    def tile(self, place):
        self.count += 1
        self.lines.append(f"alloc v{self.count} {place}")
        return f"v{self.count}"

    def block(self, written, counters, length):
        choose, written = self.random.choice, list(written)
        for _ in range(length):
            kind = choose("LLLCCCCSSFHGRRB" if len(counters) < 2 else "LLCCCSS")
            result, row = f"p{choose(range(4))}", choose([*counters, *counters, "0", "1", "n"])
            if kind == "L" or not written:
                self.lines.append(
                    f"tload @{choose(['in', 'in', 'out'])}[{row}] {self.tile(result)}"
                )
            elif kind == "C":
                sources = [self.tile(choose(written[-3:])) for _ in range(choose((1, 2)))]
                name = "tadd" if len(sources) == 2 else "texp"
                self.lines.append(f"{name} {' '.join(sources)} {self.tile(result)}")
            elif kind == "F":
                self.lines.append(f"texpands k {self.tile(result)}")
            else:
                self.other(kind, written, counters, row)
                continue
            written.append(result)

    def other(self, kind, written, counters, row):
        choose = self.random.choice
        if kind == "S":
            self.lines.append(f"tstore {self.tile(written[-1])} @out[{row}]")
        elif kind == "H":
            self.lines.append(f"texpands k {self.tile('h')}")
        elif kind == "G":
            tile = self.tile(written[-1])
            self.lines.append(f"%s{tile} = pto.tgetval ins(%{tile}, %c0 : TILE, index) outs : f32")
            self.lines.append(f"tmuls {tile} s{tile} {tile}")
        else:
            counter = f"i{len(counters)}"
            loop = f"for {counter} {choose('001')} {choose(['2', '3', '9', 'n'])}"
            self.lines.append(loop if kind == "R" else f"if {row} eq {choose('01')}")
            inner = [*counters, counter] if kind == "R" else counters
            self.block(written, inner, choose((2, 4, 5)))
            self.lines.append("end")


def random_kernel(seed):
    writer = Writer(seed)
    writer.block([], [], 7)
    writer.lines.append(f"tload @in[2] {writer.tile('p0')}; tstore {writer.tile('p0')} @other[0]")
    return kernel("\n".join(writer.lines), "a3" if seed % 2 else "a5", **PLACES)


@pytest.mark.parametrize("seed", [*range(14), 25, 50])
def test_no_check_fails_and_nothing_gets_slower(seed):
    done = Scheduled(random_kernel(seed), insert_sync=True)
    assert [line for line in done.said if not line.startswith("remark")] == []
    assert done.ratio <= 1
