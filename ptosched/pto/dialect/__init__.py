"""The dialect's ops, as data."""
