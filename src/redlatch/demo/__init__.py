"""The flash sale of `redlatch demo`. `shop.py` is the part to copy; `sale.py` stages the faults."""
