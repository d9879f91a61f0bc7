"""The instruction set, as tables: chips, opcodes, counters and hazards; and decoding by them."""
