"""The bytes that tiles, views and pointers stand for, and that VPTO ops touch through them."""
