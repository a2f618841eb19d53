"""How far to trust a picture, and the numbers that are taken from it."""
