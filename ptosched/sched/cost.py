"""The one definition of "better", for every pass that chooses between versions of some code."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Cost:
    """Registers over a limit weigh most, since they spill; then cycles; then register copies.

    `excess` has the registers over the limit of each limited set. `other_cycles` are those of
    the same code under other assumptions, such as other counts for its loops.
    """

    cycles: int
    excess: tuple[int, ...] = ()
    copies: int = 0
    other_cycles: tuple[int, ...] = ()

    @property
    def rank(self) -> tuple[int, int, int, int]:
        """A key to sort candidates by, the best first. Only `beats` says whether to keep one."""
        return sum(self.excess), self.cycles, sum(self.other_cycles), self.copies

    def beats(self, other: "Cost", margin: float = 0.0) -> bool:
        """Whether this ranks first without losing in any register set, or under any assumption.

        With a `margin`, a gain in cycles counts only if it is over that part of them.
        """
        if self.needs_more_registers_than(other):
            return False
        if sum(self.excess) < sum(other.excess):
            return True
        if any(map(int.__gt__, self.other_cycles, other.other_cycles)):
            return False
        if margin:
            return (int(self.cycles * (1 + margin)) + 1, self.copies) < (other.cycles, other.copies)
        return self.rank < other.rank

    def needs_more_registers_than(self, other: "Cost") -> bool:
        return any(map(int.__gt__, self.excess, other.excess))
