"""The sizes past which an input is refused. docs/command-line.md states them."""

MAX_FILE_BYTES = 64 * 2**20
MAX_NESTING = 200
