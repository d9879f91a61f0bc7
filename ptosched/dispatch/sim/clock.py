"""Simulated time, and whose turn it is."""

import heapq
import random
from collections.abc import Iterator, Sequence

NEVER = 2**100

# An actor yields the time at which it wants to go on.
Actor = Iterator[int]
Turn = tuple[int, int, float, int]  # time, round, lot, actor


class Clock:
    """Runs actors in order of time.

    Actors due at one instant take turns, in rounds. Within a round, seed 0 goes by index and any
    other seed draws lots. With overheads, ties are rare: there a seed decides instead where in
    its loop a thread has got to after spinning for a while.
    """

    def __init__(self, seed: int) -> None:
        self.now = 0
        self._current: Turn = (0, 0, -1.0, -1)
        self._lots = random.Random(seed) if seed else None
        self._agenda: list[Turn] = []
        self._turns: dict[int, Turn] = {}  # each actor's entry that counts

    def run(self, actors: Sequence[Actor]) -> None:
        """Go on until no actor has anything more to wait for."""
        for index in range(len(actors)):
            self.bring_forward(index, 0)
        while self._agenda:
            turn = heapq.heappop(self._agenda)
            index = turn[-1]
            if self._turns.get(index) is turn:
                del self._turns[index]
                self.now, self._current = turn[0], turn
                self.bring_forward(index, next(actors[index], NEVER))

    def somewhere_in_last(self, span: int, unseeded: int) -> int:
        return self.now - self._lots.randrange(span) if self._lots else unseeded

    def bring_forward(self, actor: int, time: int) -> None:
        """Give an actor a turn at `time`, unless it has one by then."""
        booked = self._turns.get(actor)
        if time >= (booked[0] if booked else NEVER):
            return
        lot = self._lots.random() if self._lots else 0.0
        if time > self.now:
            turn = (time, 0, lot, actor)
        else:
            # One that is woken joins the round under way, if its place in it is still to come.
            _, round_now, lot_now, running = self._current
            too_late = actor == running or (lot, actor) < (lot_now, running)
            turn = (self.now, round_now + 1 if too_late else round_now, lot, actor)
        self._turns[actor] = turn
        heapq.heappush(self._agenda, turn)
