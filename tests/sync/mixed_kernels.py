"""Small mixed kernels from a few words for each half, and a search over their interleavings.

`st N` and `ld N` store and load block N of a workspace; `set PIPE ID` and `wait PIPE ID` are flags
between cores; `push`, `pop` and `free` work on the FIFO towards, or from, the other core; `A->B` is
a flag within the core and `drain` a barrier on all pipes. `only N word` is for one vector core, and
`for BOUND { ... }` and `if TEST { ... }` nest.
"""

import random
import re

NZ = "blayout=col_major, slayout=row_major"
ACC, MAT = (
    f"!pto.tile_buf<acc, 16x16xf32, {NZ}, fractal=1024>",
    f"!pto.tile_buf<mat, 16x16xf32, {NZ}>",
)
VEC, VIEW = "!pto.tile_buf<vec, 16x16xf32>", "!pto.tensor_view<?x?xf32>"
WINDOW, POINTER = "!pto.partition_tensor_view<16x16xf32>", "!pto.ptr<f32>"
ARGUMENTS = f"%work: {POINTER}, %ring: {POINTER}, %n: index, %m: index"
STORES_ON = {"cube": "FIX", "vector": "MTE3"}


def _op(word, core, target):
    name, *rest = word.split()
    out, into = (ACC, MAT) if core == "cube" else (VEC, VEC)
    other = "aiv" if core == "cube" else "aic"
    if name == "only":
        test = f"%is{rest[0]}"
        return f"scf.if {test} {{\n{_op(' '.join(rest[1:]), core, target)}\n}}"
    if name in ("set", "wait"):
        op = f"{name}_intra_block" if target == "a5" else f"sync.{name}"
        return f"pto.{op} <PIPE_{rest[0]}>, {rest[1]}"
    if route := re.fullmatch(r"(\w+)->(\w+)", name):
        ends = f"[<PIPE_{route[1]}>, <PIPE_{route[2]}>, <EVENT_ID1>]"
        return f"pto.set_flag{ends}\npto.wait_flag{ends}"
    number = rest[0] if rest else ""
    return {
        "st": f"pto.tstore ins(%out : {out}) outs(%w{number} : {WINDOW})",
        "ld": f"pto.tload ins(%w{number} : {WINDOW}) outs(%in : {into})",
        "push": f"pto.tpush_to_{other}(%out : {out}) {{id = 0, split = 1}}",
        "pop": f"%popped@ = pto.tpop_from_{other} {{id = 0, split = 1}} -> {into}",
        "free": f"pto.tfree_from_{other} {{id = 0, split = 1}}",
        "drain": "pto.barrier <PIPE_ALL>",
        "for": f"scf.for %i@ = %c0 to %{number} step %c1 {{",
        "if": f"%if@ = arith.cmpi {number}, %{rest[-3]}, %{rest[-2]} : index\nscf.if %if@ {{"
        if name == "if"
        else "",
    }.get(name, word)


def half(words, core, target, slots):
    words = [word.strip() for word in words.split(";") if word.strip()]
    body = [_op(word, core, target).replace("@", str(n)) for n, word in enumerate(words)]
    text = "\n".join(body)
    constants = {0, 1, 16, 32, 48, *map(int, re.findall(r"%c(\d+)", text))}
    out, into = (ACC, MAT) if core == "cube" else (VEC, VEC)
    lines = [
        *(f"%c{n} = arith.constant {n} : index" for n in sorted(constants)),
        *(f"%at{n} = arith.constant {n} : i64" for n in (0, 1, 1024)),
        f"%out = pto.alloc_tile addr = %at0 : {out}",
        f"%in = pto.alloc_tile addr = %at1024 : {into}",
        f"%all = pto.make_tensor_view %work, shape = [%c48, %c16], strides = [%c16, %c1] : {VIEW}",
    ]
    for n in range(3):
        place = f"offsets = [%c{16 * n}, %c0], sizes = [%c16, %c16]"
        lines.append(f"%w{n} = pto.partition_view %all, {place} : {VIEW} -> {WINDOW}")
    if "%is" in text:
        lines.append("%sub = pto.get_subblock_idx")
        lines += (f"%is{n} = arith.cmpi eq, %sub, %at{n} : i64" for n in (0, 1))
    maker = "aic" if core == "cube" else "aiv"
    lines += [
        "%base = arith.constant 8192 : i32",
        f"pto.{maker}_initialize_pipe {{id = 0, dir_mask = 3, slot_size = 1024,"
        f" slot_num = {slots}}} (c2v_consumer_buf = %base : i32, v2c_consumer_buf = %base : i32)",
    ]
    return "\n".join([*lines, text])


def mixed(cube, vector, target="a3", slots=2, form="functions"):
    halves = {
        "cube": half(cube, "cube", target, slots),
        "vector": half(vector, "vector", target, slots),
    }

    def function(name, core, more=""):
        kind = f"attributes {{pto.kernel_kind = #pto.kernel_kind<{core}>{more}}}"
        return f"func.func @{name}({ARGUMENTS}) {kind} {{\n{halves[core]}\nreturn\n}}"

    if form == "sections":
        sections = "\n".join(f"pto.section.{core} {{\n{halves[core]}\n}}" for core in halves)
        body = f"func.func @k({ARGUMENTS}) {{\n{sections}\nreturn\n}}"
    elif form == "modules":
        body = "\n".join(f"module {{\n{function('k', core, ', pto.kernel')}\n}}" for core in halves)
    else:
        body = f"{function('k_aic', 'cube')}\n{function('k_aiv', 'vector')}"
    if form == "entry":
        call = f"(%work, %ring, %n, %m) : ({POINTER}, {POINTER}, index, index) -> ()"
        calls = f"func.call @k_aic{call}\nfunc.call @k_aiv{call}"
        body += f"\nfunc.func @k({ARGUMENTS}) attributes {{pto.entry}} {{\n{calls}\nreturn\n}}"
    return f'module attributes {{pto.target_arch = "{target}"}} {{\n{body}\n}}\n'


def random_halves(seed):
    """A few exchanges that are right, and then a few changes that may break them."""
    choice = random.Random(seed)
    target, halves = choice.choice(["a3", "a5"]), {"cube": [], "vector": []}
    for number in range(4, 4 + choice.randint(1, 3)):
        sender, receiver = choice.sample(list(halves), 2)
        block = number - 4
        if choice.random() < 0.5:
            ids = [number, number + 16] if target == "a5" else [number]
            sets = [f"set {STORES_ON[sender]} {n}" for n in (ids if sender == "cube" else ids[:1])]
            waits = [f"wait MTE2 {n}" for n in (ids if receiver == "cube" else ids[:1])]
        else:
            reader = "MTE1" if receiver == "cube" else "V"
            sets, waits = ["push"], ["pop", f"{reader}->MTE2", "free"]
        halves[sender] += [f"st {block}", *sets]
        halves[receiver] += [*waits, f"ld {block}"]
    for _ in range(choice.randint(1, 3)):
        core = choice.choice(list(halves))
        words = halves[core]
        at, change = choice.randrange(len(words)), choice.choice([0, 0, 1, 1, 2, 2, 3, 4, 5])
        if change == 0 and len(words) > 1:
            del words[at]
        elif change == 1:
            words.insert(choice.randrange(len(words)), words.pop(at))
        elif change == 2:
            words.insert(at, words[at])
        elif change == 3 and core == "vector" and not words[at].startswith("only"):
            words[at] = f"only {choice.randrange(2)} {words[at]}"
        elif change == 4:
            words.insert(at, "drain")
        else:
            words.insert(at, choice.choice(["ld", "st"]) + f" {choice.randrange(2)}")
    return halves["cube"], halves["vector"], target, choice.randint(1, 2)


def _steps(words, core, target):
    """For core 0 (the cube), 1 or 2: each step's pipe, what it takes and gives, what it touches,
    and the pipes that it waits for."""
    kind, others, a5 = (
        ("cube", (1, 2), target == "a5") if core == 0 else ("vector", (0,), target == "a5")
    )
    reader = ("MTE1" if core == 0 else "V") if a5 else "MTE2"
    for word in words:
        name, *rest = word.split()
        if name == "only":
            if int(rest[0]) != core - 1:
                continue
            name, *rest = rest[1:]
        if name in ("st", "ld"):
            yield STORES_ON[kind] if name == "st" else "MTE2", (), (), (name, rest[0]), ()
        elif name in ("set", "wait"):
            number = int(rest[1])
            peers = [1 + number // 16] if a5 and core == 0 else others
            if name == "set":
                yield rest[0], (), [(number % 16, core, to) for to in peers], None, ()
            else:
                yield (
                    rest[0] if a5 else "S",
                    [(number % 16, by, core) for by in peers],
                    (),
                    None,
                    (),
                )
        elif name == "push":
            yield (
                STORES_ON[kind] if a5 else "S",
                [("room", by, core) for by in others],
                (),
                None,
                (),
            )
            yield STORES_ON[kind], (), [("tile", core, to) for to in others], None, ()
        elif name == "pop":
            yield reader if a5 else "S", [("tile", by, core) for by in others], (), None, ()
        if name == ("free" if a5 else "pop"):
            yield reader, (), [("room", core, to) for to in others], None, ()
        elif name == "drain":
            yield "S", (), (), None, ("V", "MTE1", "MTE2", "MTE3", "FIX")
        elif "->" in name:
            yield name.split("->")[1], (), (), None, name.split("->")[:1]


def search(cube, vector, target, slots):
    """Whether some interleaving hangs, and whether in one the cube and a vector core race."""
    steps = []
    for core, words in enumerate((cube, vector, vector)):
        first = len(steps)
        for pipe, takes, gives, touches, awaits in _steps(words, core, target):
            waited = (pipe, "S", *awaits)
            after = sum(1 << n for n in range(first, len(steps)) if steps[n][1] in waited)
            steps.append((core, pipe, after, takes, gives, touches))

    def counter(done, key):
        own = [step for n, step in enumerate(steps) if done >> n & 1]
        start = slots if key[0] == "room" else 0
        return start + sum((key in step[4]) - (key in step[3]) for step in own)

    hangs = races = False
    pending, seen = [0], {0}
    while pending:
        done = pending.pop()
        ready = [
            n
            for n, (_, _, after, takes, _, _) in enumerate(steps)
            if not done >> n & 1 and done & after == after
            if all(counter(done, key) > 0 for key in takes)
        ]
        hangs |= not ready and done != (1 << len(steps)) - 1
        running = [(steps[n][0], *steps[n][5]) for n in ready if steps[n][5]]
        races |= any(
            core == 0 and other and block == its and "st" in (name, what)
            for core, name, block in running
            for other, what, its in running
        )
        pending += (new := [done | 1 << n for n in ready if done | 1 << n not in seen])
        seen.update(new)
    return hangs, races
