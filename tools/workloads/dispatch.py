"""A task graph of any size for ptosched-dispatch, shaped like the layers of a transformer."""

import json
import random
from collections.abc import Iterator
from itertools import count

_OVERHEADS_US = {
    "loop": 0.2,
    "poll": 0.1,
    "retire": 0.5,
    "release": 0.1,
    "wire": 0.3,
    "dispatch": 0.5,
    "launch": 0.6,
    "switch": 0.8,
    "notice": 0.2,
}
_SUBMIT_GAP_US = 0.5
_TILES = 64
_CLUSTERS = 24

# Its id, cores, blocks and producers. A layer's input is called "input".
Step = tuple[str, list[str], int, list[str]]


def _layer() -> Iterator[Step]:
    tiles = range(_TILES)
    yield "norm", ["aiv0"], 4, ["input"]
    yield from ((f"project{tile}", ["aic"], 1, ["norm"]) for tile in tiles)
    yield from ((f"rotate{tile}", ["aiv0"], 1, [f"project{tile}"]) for tile in tiles)
    yield "attend", ["aic", "aiv0", "aiv1"], _CLUSTERS, [f"rotate{tile}" for tile in tiles]
    yield from ((f"up{tile}", ["aic"], 1, ["attend"]) for tile in tiles)
    for tile in tiles:
        yield f"down{tile}", ["aic", "aiv0"], 1, [f"up{tile}", f"up{(tile + 1) % _TILES}"]
    yield "output", ["aiv0"], 8, [f"down{tile}" for tile in tiles]


def _tasks(subtasks: int) -> Iterator[dict[str, object]]:
    chance, submissions = random.Random(0), count()
    for layer in count():
        for name, cores, blocks, producers in _layer():
            if subtasks <= 0:
                return
            if subtasks < blocks * len(cores):
                cores, blocks = ["aiv0"], subtasks
            subtasks -= blocks * len(cores)
            after = [f"{layer}.{producer}" for producer in producers]
            if producers == ["input"]:
                after = [f"{layer - 1}.output"] if layer else []
            yield {
                "id": f"{layer}.{name}",
                "cores": cores,
                "blocks": blocks,
                "duration_us": round(chance.uniform(5, 40), 2),
                "after": after,
                "submit_us": next(submissions) * _SUBMIT_GAP_US,
                "sync_start": name == "attend" and blocks == _CLUSTERS,
                "early_dispatch": name in ("norm", "attend"),
            }


def graph(subtasks: int) -> str:
    """The JSON text of a graph with just so many subtasks, nearly all in tasks of one block."""
    return json.dumps({"overheads_us": _OVERHEADS_US, "tasks": list(_tasks(subtasks))})
