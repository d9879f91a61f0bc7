"""Random kernels with branches and loops, run before and after by a wave of the test's own.

Its loads land as late as the waits allow, and in the worst order, so a missing wait shows as
another value. It shares nothing with ptosched's tables.
"""

import re
from random import Random

import pytest

import ptosched

CHIPS = ("gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1200")


def counter_of(name, chip):
    kind = "store" if name == "global_store_dword" else name.split("_")[0]
    if chip == "gfx1200":
        return {"global": "loadcnt", "store": "storecnt", "ds": "dscnt", "s": "kmcnt"}[kind]
    stores = "vmcnt" if chip.startswith("gfx9") else "vscnt"
    return {"global": "vmcnt", "store": stores, "ds": "lgkmcnt", "s": "lgkmcnt"}[kind]


def wait_for(counter, count, chip):
    if chip == "gfx1200":
        return f"s_wait_{counter} {count}"
    return (
        f"s_waitcnt_vscnt null, {count}" if counter == "vscnt" else f"s_waitcnt {counter}({count})"
    )


def kernel(random, chip, virtual):
    """Each load is waited for at once or after the next few, and some stores are fenced."""
    v = [f"%vv{n}" if virtual else f"v{n}" for n in range(1, 9)]
    s = [f"%vs{n}" if virtual else f"s{n}" for n in range(10, 14)]
    pick, lines = random.choice, []

    def access(loads):
        offset = 4 * random.randrange(4)
        if loads:
            return pick([
                f"global_load_dword {pick(v)}, v0, s[{pick(['4:5', '6:7'])}] offset:{offset}",
                f"global_load_dword {pick(v)}, {pick(v)}, s[4:5]",
                f"ds_read_b32 {pick(v)}, v0 offset:{offset}",
                f"s_load_dword {pick(s)}, s[6:7], {offset}",
            ])  # fmt: skip
        return pick([
            f"global_store_dword v0, {pick(v)}, s[4:5] offset:{offset}",
            f"ds_write_b32 v0, {pick(v)} offset:{offset}",
        ])  # fmt: skip

    for block in range(blocks := random.randint(1, 5)):
        lines.append(f".L{block}:")
        for _ in range(random.randint(0, 10)):
            choice = random.random()
            if choice < 0.55:
                line = access(loads=choice < 0.35)
                lines.append(line)
                counter = counter_of(line.split()[0], chip)
                if choice < 0.35 or random.random() < 0.4:
                    lines.append(wait_for(counter, pick([0, 0, 0, 0, 0, 1, 2]), chip))
            else:
                lines += pick([
                    [f"v_xor_b32 {pick(v)}, {pick(v + s)}, {pick(v)}"],
                    [f"v_rcp_f32 {pick(v)}, {pick(v)}"],
                    [f"v_readfirstlane_b32 {pick(s)}, {pick(v)}"],
                    [f"s_add_u32 {pick(s)}, {pick(s)}, 1"],
                    [f"s_cselect_b32 {pick(s)}, {pick(s)}, 0"],
                    [f"v_cmp_lt_i32 {pick(v)}, {pick(v)}"],
                    [f"v_cndmask_b32 {pick(v)}, 0, {pick(v)}"],
                    [wait_for(counter_of("ds", chip), 0, chip), "s_barrier"],
                ])  # fmt: skip
        if random.random() < 0.7:
            lines.append(f"s_cbranch_scc1 .L{random.randint(0, blocks)}")
    lines += [f".L{blocks}:", "s_endpgm"]
    return f'.amdgcn_target "amdgcn-amd-amdhsa--{chip}"\nk:\n' + "\n".join(lines) + "\n"


class Wave:
    """`seen` has every store's data and the last registers; `landed` what each store came after."""

    def __init__(self, text, chip, seed, eager=False):
        self.chip, self.eager = chip, eager
        self.registers, self.memory, self.flying = {}, {}, {}
        self.complete, self.landed, self.seen, self.runs = set(), {}, {}, {}
        lines = [line.strip() for line in text.splitlines()[2:]]
        random, position, branches = Random(seed), 0, 0
        while lines[position] != "s_endpgm":
            line = lines[position]
            position += 1
            if line.startswith("s_cbranch"):
                branches += 1
                self.seen["branch", branches] = self.registers.get("scc")
                if branches < 12 and random.random() < 0.5:
                    position = lines.index(line.split()[1] + ":")
            elif not line.endswith(":"):
                self.step(line)
        for counter in self.flying:
            self.wait(counter, 0)
        self.seen["registers"] = self.registers

    def wait(self, counter, left):
        queue = self.flying.get(counter, [])
        while len(queue) > left:
            # A scalar load may overtake, so the youngest lands first and proves nothing.
            scalars = [entry for entry in queue if entry[0][0].startswith("s_")]
            queue.remove(entry := scalars[-1] if scalars else queue[0])
            self.complete.add(entry[0])
            self.registers.update(entry[1])

    def step(self, line):
        name = line.split()[0]
        if name.startswith("s_wait"):
            for counter, left in re.findall(r"([a-z]+cnt)(?:\(| null, | )(\w+)", line[6:]):
                self.wait(counter, int(left, 0))
            return
        named = re.findall(r"%v[sv]\d+|\b[sv]\d+", line)
        has_result = not re.search("store|write|cmp|barrier|nop", name)
        reads = named[has_result:] + ["scc"] * ("cselect" in name) + ["vcc"] * ("cndmask" in name)
        values = tuple(self.registers.get(register, register) for register in reads)
        value = hash((line, values))
        self.runs[line, values] = run = self.runs.get((line, values), 0) + 1
        if re.search("store|write|barrier", name):
            self.landed[line, values, run] = self.complete.copy()
        if re.match("global|ds|s_load", name):
            self.access(line, values, (line, values, run), named[0] if has_result else None)
        else:
            writes = named[:has_result] + ["scc"] * ("add" in name) + ["vcc"] * ("cmp" in name)
            self.registers.update(dict.fromkeys(writes, value))

    def access(self, line, values, identity, result):
        """All global pointers are the same one, and any other address is the first word."""
        offset = re.search(r"(?:offset:|\], )(\d+)$", line)
        place = line.startswith("ds"), int(offset[1]) if offset else 0
        if result:
            writes = {result: hash((self.memory.get(place, place), values))}
        else:
            writes, self.memory[place], self.seen[identity] = {}, values, True
        counter = counter_of(line.split()[0], self.chip)
        self.flying.setdefault(counter, []).append((identity, writes))
        if self.eager:
            self.wait(counter, 0)


@pytest.mark.parametrize("virtual", [True, False])
@pytest.mark.parametrize("chip", CHIPS)
def test_same_results_on_every_path(chip, virtual, count=25):
    changed = 0
    for seed in range(count):
        before = kernel(Random(f"{chip}{seed}"), chip, virtual)
        result = ptosched.run(before, ptosched.Options(sched="on"), name="k.s")
        messages = "".join(map(str, result.diagnostics))
        assert "failed its check" not in messages and "left as it is" not in messages, before
        changed += result.output != before
        for path in range(4):
            after = Wave(result.output, chip, path)
            assert after.seen == Wave(before, chip, path, eager=True).seen, before
            if "in flight" not in messages and "wait" in before:
                assert_still_complete(Wave(before, chip, path), after, before)
    assert changed > count // 2


def assert_still_complete(before, after, text):
    """Which scalar loads have landed at a wait that is not 0 is the wave's whim."""
    is_exact = not re.search(r"(lgkmcnt\(|kmcnt )[12]", text)
    for store, complete in before.landed.items() if is_exact else ():
        assert complete <= after.landed[store], text
