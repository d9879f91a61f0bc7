from types import SimpleNamespace

import pytest

from ptosched.report.document import FORMATS, REGISTRY, Results, document, views_of


@pytest.mark.parametrize("format", [format for format in FORMATS if format != "sarif"])
def test_a_section_without_views_is_an_error(format):
    with pytest.raises(LookupError, match="sections of kind 'new'"):
        document(Results("k.pto", [SimpleNamespace(kind="new")]), format)


@pytest.mark.parametrize("kind", REGISTRY)
def test_every_registered_kind_has_its_views(kind):
    assert callable(views_of(SimpleNamespace(kind=kind)).json)
