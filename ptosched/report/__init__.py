"""Private. Views of finished results: pure functions of a section.

A section of kind K is shown in format F by `render` in the module report/K/F.py:

    rich.py    render(section, show: frozenset[str]) -> Iterable[RenderableType]
    text.py    render(section) -> Iterable[str], a line each
    json.py    render(section) -> dict[str, object]
    dot.py     render(section) -> Iterable[Digraph], see graphviz.py
    trace.py   render(section) -> Iterable[Timeline], see perfetto.py
"""
