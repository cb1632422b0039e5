"""Waiters of one client share a place in a store's queue, and pass the lock along without asking the store.

Each hand-over through a store costs a round trip. So exclusive waiters that arrive within `order_within` of each other
form a *party*. The store sees one waiter, and its grant reserves a token for each member.
"""
