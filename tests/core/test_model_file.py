import pytest
from core.regions import MODEL, MODEL_TEXT

from ptosched.ir.diagnostics import InputError
from ptosched.ir.source import Source
from ptosched.sched.model_file import parse_model


def test_a_class_takes_what_it_leaves_out_from_the_one_it_is_like():
    pair, add = MODEL.classes["pair"], MODEL.classes["add"]
    assert (pair.latency, pair.reserves, pair.slots) == (2, add.reserves, 2)


def test_a_file_saved_on_windows_is_the_same_model():
    assert parse_model(Source("m.toml", "\ufeff" + MODEL_TEXT.replace("\n", "\r\n"))) == MODEL


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 3", "1:1: error: 'version' is 3; this ptosched reads versions"),
        ("issue_width = 2", "issue_width = 0", "3:1: error: 'issue_width' must be from 1 to"),
        ("latency = 9", 'latency = "9"', "19:1: error: 'classes.divide.latency' must be a whole"),
        ("latency = 9\n", "", "18:1: error: 'classes.divide.latency' is missing"),
        ("slots = 2", "slot = 2", "32:1: error: 'classes.pair.slot' is not a key here"),
        ('"memory" }', '"mem" }', "must be one of: alu, memory, bus"),
        ("units = 1", "units = 3", "is more than 'alu' has"),
        ('like = "add"', 'like = "pair"', "31:1: error: 'classes.pair.like' must be one of"),
        ("slots = 2", "forward_to = { mul = 1 }", "is not a class of this model"),
        ("[pressure]", "[pressure", "10:10: error: not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_place(old, new, message):
    with pytest.raises(InputError) as raised:
        parse_model(Source("m.toml", MODEL_TEXT.replace(old, new)))
    assert message in str(raised.value)
