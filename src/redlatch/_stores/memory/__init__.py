"""`memory://`: locks in this process's own memory."""
