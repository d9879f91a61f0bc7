"""The out-of-order unit: what one more op or trip costs, by the a5 model's numbers."""

import json

import pytest
from vector.kernels import kernel

import ptosched
from ptosched.passes.vector.schedule import MODELS

LOAD = "%x0 = pto.vlds %in[%c0] : $P -> $V\n"
STORE = "pto.vsts %x0, %out[%c0], %all : $V, $P, $M\n"


def scope(body, model=None):
    result = ptosched.run(kernel(body), ptosched.Options(sched="analyze", model=model))
    return json.loads(result.report("json"))["sections"][0]["functions"][0]["scopes"][0]


def cycles(body, model=None):
    return scope(body, model)["before"]["cycles"]


def adds(count, chained, name="x"):
    sources = ("%x0" if n == 0 or not chained else f"%{name}{n}" for n in range(count))
    return "".join(
        f"%{name}{n + 1} = pto.vadd {source}, %x0, %all : $V, $V, $M -> $V\n"
        for n, source in enumerate(sources)
    )


def test_a_chain_advances_by_the_forwarding_delay_and_not_the_latency():
    assert cycles(LOAD + adds(11, chained=True)) - cycles(LOAD + adds(1, chained=True)) == 10 * 3


def test_independent_ops_share_two_ports():
    assert cycles(LOAD + adds(24, chained=False)) - cycles(LOAD + adds(4, chained=False)) == 10


def test_a_later_chain_overtakes_an_earlier_one():
    one = LOAD + adds(8, chained=True)
    assert cycles(one + adds(8, chained=True, name="y")) <= cycles(one) + 2


def test_a_barrier_makes_a_load_wait_for_the_store():
    later = "%y = pto.vlds %in[%c64] : $P -> $V\n"
    free = cycles(LOAD + STORE + later)
    assert cycles(LOAD + STORE + 'pto.mem_bar "VST_VLD"\n' + later) >= free + 9


def in_loop(body, trips=1000):
    return f"%n = arith.constant {trips} : index\nscf.for %i = %c0 to %n step %c1 {{\n{body}}}"


def test_trips_overlap_until_a_port_is_full():
    timed = scope(in_loop(LOAD + adds(6, chained=True)))
    assert timed["loops"][0]["cycles_per_trip_before"] == pytest.approx(3, abs=0.2)
    assert timed["before"]["bound"]["resource"] == "compute"


@pytest.mark.parametrize(
    ("plenty", "few"), [("registers = 68", "registers = 6"), ("queue = 58", "queue = 3")]
)
def test_a_smaller_unit_overlaps_fewer_trips(tmp_path, plenty, few):
    model = tmp_path / "small.toml"
    model.write_text((MODELS / "a5.toml").read_text().replace(plenty, few))
    body = in_loop(LOAD + adds(6, chained=True))
    assert cycles(body, str(model)) > 1.5 * cycles(body)
