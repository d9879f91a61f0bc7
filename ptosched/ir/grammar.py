"""Parsers from the files in grammar/, which is installed as ptosched.grammar."""

from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from lark import Lark


def load(name: str, **options: Any) -> Lark:
    """An LALR parser. Building its tables would be a quarter of a short run, so Lark keeps them.

    They are a pickle, and so go beside the package's bytecode and never into a shared folder.
    """
    text = Path(import_module("ptosched.grammar").__path__[0], name).read_text(encoding="utf-8")
    tables = Path(cache_from_source(__file__)).with_name(f"{name}.tables")
    return Lark(text, parser="lalr", cache=str(tables), **options)
