import pytest
from vector.kernels import kernel

import ptosched
from ptosched.ir.source import Source
from ptosched.pto.syntax.module import Module

SYNCHRONISATION = """record_event wait_event barrier_sync set_flag wait_flag set_flag_dyn
wait_flag_dyn get_buf get_buf_dyn rls_buf rls_buf_dyn barrier sync.set sync.wait cmo.cacheinvalid
fence.barrier_all tsync syncall dsb dcci syncthreads threadfence threadfence_block"""


def read(text):
    return Module(Source("k.pto", text))


def error_of(text):
    with pytest.raises(ptosched.Error) as raised:
        ptosched.run(text, name="k.pto")
    return str(raised.value).splitlines()[0]


def test_a_use_resolves_to_the_definition_in_its_own_arm():
    ops = read("""
    func.func @f(%c: i1) {
      scf.if %c { %x = a.one : i32
                  a.use %x
      } else {    %x = a.two : i32
                  a.use %x }
      return }""").ops()
    assert [op.operands[0].op.name for op in ops if op.name == "a.use"] == ["a.one", "a.two"]


def test_a_numbered_result_and_a_loop_argument_resolve():
    module = read("""
    func.func @f(%n: index) {
      %r:2 = a.pair : i32, f32
      %s = scf.for %i = %n to %n step %n iter_args(%sum = %r#1) -> (f32) {
        scf.yield %sum : f32
      }
      return }""")
    _, pair, loop, ending, _ = module.ops()
    assert loop.operands[3] is pair.results[1]
    assert ending.operands == loop.blocks()[0].arguments[1:]
    assert module.type_of(ending.operands[0]) == "f32"


def test_a_block_may_use_a_value_that_a_later_block_defines():
    ops = read("""
    func.func @f() {
      cf.br ^second
    ^first:
      a.use %x : i32
      return
    ^second:
      %x = a.make : i32
      cf.br ^first
    }""").ops()
    assert ops[2].operands == ops[4].results


def test_names_in_strings_and_comments_are_not_uses():
    (op,) = read('a.op {note = "%x } // b.op"} // %y {\n').ops()
    assert op.operands == []


@pytest.mark.parametrize("name", SYNCHRONISATION.split())
def test_synchronisation_is_refused_at_any_depth_of_a_scope(name):
    body = f'scf.for %i = %c0 to %c4 step %c1 {{\n"pto.{name}"() : () -> ()\n}}'
    expected = f"k.pto:17:7: error: 'pto.{name}' op must be outside 'pto.vecscope'"
    assert error_of(kernel(body)) == expected


def nest(depth):
    loops = "".join(f"scf.for %i{n} = %c0 to %c1 step %c1 {{\n" for n in range(depth))
    return kernel(loops + "%x = pto.vlds %in[%c0] : $P -> $V\n" + "}\n" * depth)


def test_nesting_up_to_the_limit_is_scheduled():
    options = ptosched.Options(sched="analyze", check_sync=True, optimize_ctrl=True)
    assert "pto.vlds" in ptosched.run(nest(195), options).report("text")


def test_nesting_past_the_limit_is_refused():
    assert error_of(nest(5000)).endswith("error: nested deeper than the limit of 200 levels")
