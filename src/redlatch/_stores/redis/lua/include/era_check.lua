-- Refuses unless the records are whole, and have been on this primary without a break since era.lua last looked.
--@include caller
local meta = call('HMGET', STATE, '#checked', '#era', '#token', '#dropped')
local era, token = meta[2], (meta[3] or 0) + 0
-- `lost` is when records last went missing, and `changed` when that or a change of server last happened.
local checked_era, lost, changed, idle_size, section, identity, address, planted
if meta[1] then checked_era, lost, changed, idle_size, section, identity, address, planted = cmsgpack.unpack(meta[1]) end

-- The index always has an empty member. Reading it and the canary also keeps both clear of LRU eviction.
local trusted = era and checked_era == era and changed <= now and call('ZRANGEBYLEX', INDEX, '-', '[')[1]
  and (known_era == '0' or (known_era == era and known_token + 0 <= token)) and call('HLEN', CANARY) > 0
if trusted and planted then
  local encoding = redis.pcall('OBJECT', 'ENCODING', CANARY)
  trusted = encoding == planted or type(encoding) ~= 'string'
end
if trusted then
  local info = section and redis.pcall('INFO', section)
  if type(info) == 'string' then
    trusted = string.find(info, identity, 1, true) and not string.find(info, 'role:slave', 1, true)
  elseif address then
    trusted = address == tostring(redis.call)
  else
    -- Nothing tells this server from another, so only those who say that it is durable are served.
    changed = math.huge
  end
end
if not trusted then return redis.error_reply('NEWERA the state may have been lost') end

-- The client's own clock has the last word, since the server's may have stepped forward.
changed = math.max(changed, math.min(now - client_now + known_loss, now))

-- Kept only where there can be two primaries: the last time that a holder may have left without a release.
-- It may have gone to our successor, so a grant counts only if we were still named the primary after that.
local dropped = meta[4] and meta[4] + 0
if dropped and dropped > now then
  dropped = now
  redis.pcall('HSET', STATE, '#dropped', format('%d', now))
end

local first_token, token_floor = token, micros - micros % token_step
-- How much of the clock passes between sweeps.
local SWEEP_EVERY = 250000
