"""Runs the kernels of a MIR file on a few lanes. It uses nothing of ptosched, the reader included.

Integer arithmetic, masks, branches and addresses are real, so accesses meet where they would on a
GPU. Any other result is a hash of the opcode and its inputs. `undef`, `dead` and `killed` spoil
what they say is not needed.
"""

import operator
import re
from collections import Counter
from zlib import crc32

LANES = range(4)
SPOILED, WORD = 0xBAD0BAD, 2**32
BUFFER_BYTES = 2**32
MOST_BLOCKS = 24
LINE = re.compile(r"(?:(.*?) = )?(?:[a-z-]+ )*([A-Z]\w*) ?(.*?)(?: :: .*)?")
REGISTER = re.compile(r"([a-z -]*)(%\d+|\$\w+)(?:\.(\w+))?(?::\w+)?(?:\(.*\))?")
ACCESS = re.compile(
    r"(GLOBAL|SCRATCH|BUFFER|DS|S)_(LOAD|READ|STORE|WRITE|ATOMIC|ADD(?=_U32_gfx))(2?)"
)
SIZE = re.compile(r"DWORD(?:X(\d+))?|_[BUI](\d+)|(BYTE|SHORT)")


def signed(value):
    return (value + WORD // 2) % WORD - WORD // 2


# By the opcode, less its unit and its encoding. A carry is bit 32 of the result.
ARITHMETIC = {
    "COPY|MOV_B(32|64)(_IMM_PSEUDO)?|READFIRSTLANE_B32": lambda a, *_: a,
    "ADD(_CO)?_[IU]32": lambda a, b, *_: a + b,
    "ADDC_U32|ADD3_U32": lambda a, b, c, *_: a + b + c,
    "SUB(_CO)?_[IU]32": lambda a, b, *_: a - b,
    "SUBREV_U32": lambda a, b, *_: b - a,
    "MUL_(I32|LO_U32|U32_U24)": lambda a, b, *_: a * b,
    "MAD_(U32_U24|U64_U32)": lambda a, b, c, *_: a * b + c,
    "LSHL_B(32|64)": lambda a, b: a << b % 64,
    "LSHLREV_B(32|64)": lambda a, b: b << a % 64,
    "LSHRREV_B32": lambda a, b: b >> a % 32,
    "ASHRREV_I32": lambda a, b: signed(b) >> a % 32,
    "LSHL_OR_B32": lambda a, b, c: a << b % 32 | c,
    "LSHL_ADD_U(32|64)": lambda a, b, c: (a << b % 64) + c,
    "AND_OR_B32": lambda a, b, c: a & b | c,
    "AND_B(32|64)": operator.and_,
    "ANDN2_B(32|64)": lambda a, b: a & ~b,
    "OR_B(32|64)": operator.or_,
    "XOR_B(32|64)": operator.xor,
    "CSELECT_B32": lambda a, b, scc: a if scc else b,
    "CMP_EQ_[IU]..": operator.eq,
    "CMP_(NE|LG)_[IU]..": operator.ne,
    "CMP_LT_U..": operator.lt,
    "CMP_GT_U..": operator.gt,
    "CMP_LT_I32": lambda a, b: signed(a) < signed(b),
    "CMP_GT_I32": lambda a, b: signed(a) > signed(b),
}


def kernels(text):
    """Each one's name, with the text of its machine function."""
    for document in text.split("\n---\n")[1:]:
        if "isEntryFunction: true" in document:
            yield re.search(r"name: +(\w+)", document)[1], document


class Wave:
    """`seen` counts each instruction with its results; `memory` has every byte that was written."""

    def __init__(self, text, name, document):
        self.cells, self.memory, self.seen, self.barriers = {}, {}, Counter(), 0
        self.global_addresses = []
        body = re.sub(r"(implicit[a-z -]*\$vcc)_lo", r"\1", document.partition("\nbody:")[2])
        self.classes = dict(re.findall(r"(%\d+)(?:\.\w+)?:(\w+)", body))
        self.classes |= {
            f"%{n}": name for n, name in re.findall(r"id: (\d+), class: (\w+)", document)
        }
        self.put("$exec", 0, 2 ** len(LANES) - 1)
        self.pass_arguments(text, name, document)
        _, *parts = re.split(r"(?m)^  bb\.(\d+).*:$", body)
        numbers, block = parts[::2], 0
        for _ in range(MOST_BLOCKS):
            self.seen["block", block] += 1
            target = self.run(parts[2 * block + 1])
            if target == "end":
                break
            block = numbers.index(target) if target else block + 1

    def pass_arguments(self, text, name, document):
        """Pointers to one type share a buffer, unless they are `noalias`. Numbers are small."""
        signature = re.search(rf"@{name}\((.*)\)[^()]*\{{", text)
        arguments = signature[1].split(", ")
        listed = re.search(r"!kernel_arg_base_type (!\d+)", signature[0])
        types = re.search(rf"{listed[1]} = !\{{(.*)\}}", text)[1].split(", ") if listed else None
        buffers, offset = {}, 0
        for place, argument in enumerate(arguments):
            size, value = 4, 40
            if argument.startswith("ptr"):
                key = place if "noalias" in argument else types and types[place]
                size, value = 8, BUFFER_BYTES * buffers.setdefault(key, len(buffers) + 1)
            offset += -offset % size
            self.store(("GLOBAL", 0), offset, size, value)
            offset += size
        registers = dict(re.findall(r"(\w+): +\{ reg: '(\$\w+)'", document))
        for lane in LANES:
            for key, register in registers.items():
                self.put(register, lane, lane if key == "workItemIDX" else 0)

    def parts(self, operand, lane, whole=False):
        _, name, subregister = REGISTER.fullmatch(operand).groups()
        if name in ("$exec", "$vcc"):
            return [(f"{name}_lo", 0), (f"{name}_hi", 0)]
        lane = lane if self.is_vector(operand) else 0
        if name[0] == "$":
            return [(f"${part}", lane) for part in re.split(r"(?<=\d)_", name[1:])]
        count = max(1, int(re.search(r"\d+", self.classes[name])[0]) // 32)
        words = re.findall(r"\d+", subregister) if subregister and not whole else range(count)
        return [(name, int(word), lane) for word in words]

    def is_vector(self, operand):
        name = REGISTER.fullmatch(operand)[2]
        return self.classes.get(name, name[1:]).startswith(("vg", "vr", "a"))

    def get(self, operand, lane):
        if not REGISTER.fullmatch(operand):
            if found := re.fullmatch(r"%stack\.(\d+).*", operand):
                return int(found[1]) << 16
            return int(operand) % WORD if re.fullmatch(r"-?\d+", operand) else 0
        if "undef" in operand:
            return 0
        words = (self.cells.get(part, SPOILED) for part in self.parts(operand, lane))
        return sum(word << 32 * place for place, word in enumerate(words))

    def put(self, operand, lane, value):
        if "undef" in operand:
            self.spoil(operand, [lane])
        for place, part in enumerate(self.parts(operand, lane)):
            self.cells[part] = (value >> 32 * place) % WORD

    def spoil(self, operand, lanes):
        for lane in lanes:
            self.cells.update(dict.fromkeys(self.parts(operand, lane, whole=True), SPOILED))

    def run(self, block):
        """Returns the number of the block that it branches to, or "end", or None."""
        for line in re.findall(r"(?m)^    (?!successors|liveins|DBG_|;)(\S.*)", block):
            left, opcode, right = LINE.fullmatch(line).groups("")
            operands = [] if opcode == "INLINEASM" else [each for each in right.split(", ") if each]
            if opcode == "S_ENDPGM":
                return "end"
            if "BRANCH" in opcode:
                tested = re.search(r"SCC|VCC|EXEC", opcode)
                is_set = tested and self.get(f"${tested[0].lower()}", 0) % 2 ** len(LANES) > 0
                if not tested or is_set == opcode.endswith(("1", "NZ")):
                    return operands[0].removeprefix("%bb.")
                continue
            if opcode in ("S_BARRIER", "ATOMIC_FENCE", "SI_CALL"):
                self.barriers += 1
                self.seen["memory", hash(frozenset(self.memory.items()))] += 1
            results = [*filter(None, left.split(", ")), *(o for o in operands if "-def" in o)]
            inputs = [o for o in operands if not re.search(r"-def|implicit \$(exec|mode)", o)]
            values = self.execute(opcode, results, inputs)
            self.seen[line.replace("killed ", ""), *values] += 1
        return None

    def execute(self, opcode, results, inputs):
        mask = self.get("$exec", 0)
        active = [lane for lane in LANES if mask >> lane & 1]
        is_vector = not opcode.startswith("S_") and (opcode != "COPY" or self.is_vector(results[0]))
        lanes = active[:1] if "FIRSTLANE" in opcode else active if is_vector else [0]
        values = [self.compute(opcode, inputs, lane) for lane in lanes]
        for operand in inputs:
            if "killed" in operand:
                self.spoil(operand, active if self.is_vector(operand) else [0])
        if "SAVEEXEC" in opcode:
            self.put(results[0], 0, mask)
            self.put("$exec", 0, mask | values[0])
            return values
        for place, result in enumerate(results):
            if self.is_vector(result):
                for lane, value in zip(lanes, values, strict=True):
                    self.put(result, lane, value)
            elif is_vector and "FIRSTLANE" not in opcode:
                bits = (value >> 32 & 1 if place else value & 1 for value in values)
                self.put(result, 0, sum(map(operator.lshift, bits, lanes)))
            elif values and place:
                self.put(result, 0, values[0] >> 32 & 1 if "ADD" in opcode else values[0] != 0)
            elif values:
                self.put(result, 0, values[0])
            if "dead" in result:
                self.spoil(result, lanes)
        return values

    def compute(self, opcode, inputs, lane):
        if access := ACCESS.match(opcode):
            return self.access(opcode, access, inputs, lane)
        values = [self.get(operand, lane) for operand in inputs]
        if opcode.startswith("V_ADDC"):
            values[2] = values[2] >> lane & 1
        if "SAVEEXEC" in opcode:
            return values[0]
        stem = re.sub(r"^[SV]_|_e32|_e64|_term", "", opcode)
        for pattern, function in ARITHMETIC.items():
            if re.fullmatch(pattern, stem):
                return int(function(*values))
        seed = hash((crc32(opcode.encode()), *values))
        return sum(hash((seed, word)) % WORD << 32 * word for word in range(16))

    def access(self, opcode, access, inputs, lane):
        family, action, is_double = access.groups()
        words, bits, small = SIZE.search(opcode).groups() if SIZE.search(opcode) else (1, 0, 0)
        size = {"BYTE": 1, "SHORT": 2}.get(small) or int(bits or 0) // 8 or 4 * int(words or 1)
        space = {"S": "GLOBAL", "BUFFER": "SCRATCH"}.get(family, family)
        space = space, lane if space == "SCRATCH" else 0
        parts = [operand for operand in inputs if "implicit" not in operand]
        first = 0 if space[0] == "SCRATCH" else 1
        count = 0 if action in ("LOAD", "READ") else 2 if is_double else 1
        data = [self.get(parts.pop(first), lane) for _ in range(count)]
        place = next(n for n, part in enumerate(parts) if re.fullmatch(r"-?\d+", part))
        base = sum(self.get(part, lane) for part in parts[:place] if "sgpr0_" not in part)
        offsets = [int(parts[place + 1] if family == "BUFFER" else parts[place])]
        if is_double:
            step = size * 64 if "ST64" in opcode else size
            offsets = [int(part) * step for part in parts[place : place + 2]]
        if family == "GLOBAL":
            self.global_addresses.append(base)
        old = [self.load(space, base + offset, size) for offset in offsets]
        for offset, was, value in zip(offsets, old, data, strict=False):
            self.store(space, base + offset, size, was + value if action[0] == "A" else value)
        if action in ("STORE", "WRITE"):
            return hash((base, *data))
        # Other waves may have changed the LDS at each barrier.
        changed = self.barriers if family == "DS" else 0
        return sum(value + changed << 8 * size * n for n, value in enumerate(old))

    def load(self, space, address, size):
        """A word that was never written holds a small number, which can serve as an index."""
        places = range(address, address + size)
        data = (self.memory.get((space, n), 0 if n % 4 else n // 4 * 7 % 13) for n in places)
        return int.from_bytes(data, "little")

    def store(self, space, address, size, value):
        data = (value % 256**size).to_bytes(size, "little")
        self.memory.update({(space, address + n): byte for n, byte in enumerate(data)})


def outcomes(text):
    waves = {name: Wave(text, name, document) for name, document in kernels(text)}
    return {name: (wave.memory, wave.seen) for name, wave in waves.items()}
