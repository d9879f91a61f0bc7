import re

from driver.command import SOFTMAX

import ptosched


def graph():
    return ptosched.run(SOFTMAX.read_text(), ptosched.Options(sched="analyze")).report("dot")


def test_the_graph_marks_the_critical_path():
    marked = re.findall(r'g1_\d+ \[label="(\d+): .*penwidth', graph())
    assert list(map(int, marked)) == [16, 18, 19, 20, 21, 22, 23, 26, 27, 28, 29, 30]


def test_a_label_that_is_cut_says_so():
    assert r'28: %sum = pto.vdup %total, %all {position = \"LOWES…"' in graph()
