"""Time, waiting and background work: once for threads, once for asyncio."""
