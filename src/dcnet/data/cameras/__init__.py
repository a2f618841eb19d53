"""Readers of the files that single-pixel cameras write."""
