"""Lark grammars, installed as the private package ptosched.grammar."""
