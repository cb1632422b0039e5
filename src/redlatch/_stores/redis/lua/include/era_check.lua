-- Refuses unless this server has been the primary, without a break, since era.lua last looked.
-- A restart and a promotion both change the replication id.
local meta = call('HMGET', STATE, '#primary', '#era', '#opens', '#token', '#blind', '#dropped')
local replication = redis.pcall('INFO', 'replication')
local blind = type(replication) ~= 'string'
local known
if blind then
  known = meta[5]
else
  known = meta[1] and string.find(replication, meta[1], 1, true)
    and string.find(replication, 'role:master', 1, true)
end
local era, opens, token = meta[2], (meta[3] or 0) + 0, (meta[4] or 0) + 0
-- A clock that has stepped back would bring an old grace period with it.
if not known or (opens > now and call('HGET', STATE, '#since') + 0 > now) then
  return redis.error_reply('NEWERA the state may have been lost')
end

-- Kept only where there can be two primaries: the last time that a holder may have left without a release.
-- It may have gone to our successor, so a grant counts only if we were still named the primary after that.
local dropped = meta[6] and meta[6] + 0
if dropped and dropped > now then
  dropped = now
  redis.pcall('HSET', STATE, '#dropped', format('%d', now))
end
-- What a grant is stamped with: the era, and if so, for how many milliseconds nobody has been dropped.
local stamp = dropped and format('%s/%d', era, now - math.max(dropped, opens)) or era

-- A restart cannot be seen without INFO, so there the counter keeps up with the clock.
if blind and token < micros then token = micros end
local first_token, SWEEP_EVERY = token, 128
