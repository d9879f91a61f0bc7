"""Files, streams and signals, as both commands use them."""
