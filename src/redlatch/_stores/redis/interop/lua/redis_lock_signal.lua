-- Wakes one python-redis-lock waiter, as that library's own release does.
-- KEYS: lock key, signal list
-- ARGV: "always", "if free" or "never"; optionally a value of ours to clear from the lock key first
-- Reply: 1 if the name is free
if ARGV[2] and redis.pcall('GET', KEYS[1]) == ARGV[2] then redis.call('DEL', KEYS[1]) end
local free = redis.call('EXISTS', KEYS[1]) == 0
if ARGV[1] == 'always' or (free and ARGV[1] == 'if free') then
  redis.call('DEL', KEYS[2])
  redis.call('LPUSH', KEYS[2], '1')
  redis.call('PEXPIRE', KEYS[2], '1000')
end
return free and 1 or 0
