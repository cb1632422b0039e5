"""The flash sale of `redlatch demo`. `shop.py` is the part to copy; the rest stages the sale and its faults."""
