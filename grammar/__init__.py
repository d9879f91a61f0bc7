"""Private. The Lark grammars, installed as ptosched.grammar."""
