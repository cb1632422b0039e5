"""The blocking and the asyncio face, and what joins them to the core."""
