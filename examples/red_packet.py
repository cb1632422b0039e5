"""A red packet: a sum split into random shares, one per user, that add up exactly.

The packet is kept in the lock's Redis, so `lease.execute` does the fencing.

REDLATCH_URL=redis://localhost:6379/0 python examples/red_packet.py
"""

import asyncio
import random
import uuid

import redlatch

locks = redlatch.asyncio.connect()

DAY = 24 * 3600


async def send(cents, shares):
    """A new packet's key."""
    if not 0 < shares <= cents:
        raise ValueError("each share needs at least a cent")
    packet = f"packet:{uuid.uuid4().hex}"
    async with locks.lock(packet) as lease:
        await lease.execute(("HSET", packet, "cents", cents, "shares", shares), ("EXPIRE", packet, DAY))
    return packet


async def grab(packet, user):
    """The user's share in cents, the same however often they ask, or None if they came too late."""
    async with locks.lock(packet, wait=10) as lease:
        [fields] = await lease.execute(("HMGET", packet, "cents", "shares", f"user:{user}"))
        cents, shares, already = (int(field or 0) for field in fields)
        if already or not shares:
            return already or None
        # Up to twice the mean, which leaves at least a cent for each share to come.
        share = cents if shares == 1 else random.randint(1, 2 * (cents // shares) - 1)
        await lease.execute(("HSET", packet, "cents", cents - share, "shares", shares - 1, f"user:{user}", share))
        return share


async def main():
    async with locks:
        packet = await send(cents=10_000, shares=8)
        taps = [user for user in range(20) for _ in range(2)]
        shares = await asyncio.gather(*(grab(packet, user) for user in taps))
    winners = {user: share for user, share in zip(taps, shares, strict=True) if share}
    print(f"{len(winners)} users share {sum(winners.values())} cents: {winners}")


if __name__ == "__main__":
    asyncio.run(main())
