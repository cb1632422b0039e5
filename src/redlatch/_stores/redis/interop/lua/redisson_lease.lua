-- One lease in the format of Redisson's RLock: a hash, with an expiry, from its holder to a hold count.
-- Redisson ignores the further field "redlatch", which is {id, token, when it was granted, the latest serial}.
-- KEYS: state, index, lock key, Redisson's token counter
-- ARGV: "ask", "renew" or "release"; id; serial; milliseconds of life, which a release may leave; channel
-- Reply: {era, the token} if the id holds the name, or did until this release;
--        else {era, {the milliseconds that the key has left, those of the grace period}}
--@include clock
--@include era_check
local KEY, COUNTER = KEYS[3], KEYS[4]
local action, id, serial, life, channel = ARGV[1], ARGV[2], ARGV[3] + 0, ARGV[4], ARGV[5]

local holder, fence, since, latest
local packed = redis.pcall('HGET', KEY, 'redlatch')
if type(packed) == 'string' then holder, fence, since, latest = cmsgpack.unpack(packed) end

-- Redisson observes no grace period and may have come and gone, so a missing lease is never put back.
if holder ~= id then
  local left = call('PTTL', KEY)
  if action ~= 'ask' or left ~= -2 or opens > now then
    -- Only a hash's holder will announce its release.
    return {era, {type(packed) == 'table' and -1 or left, math.max(opens - now, 0)}}
  end
  fence, since, latest = call('INCR', COUNTER), micros, serial
  call('HSET', KEY, id, '1')
end

if serial >= latest then
  -- First, because a full server allows it, and then the rest. A life of 0 deletes the key.
  call('PEXPIRE', KEY, life)
  if life ~= '0' then call('HSET', KEY, 'redlatch', cmsgpack.pack(id, fence, since, serial)) end
end
-- Waiters sleep until the expiry that they last saw, so they must also hear of one that is brought forward.
if action == 'release' then redis.pcall('PUBLISH', channel, '0') end
return {era, fence}
