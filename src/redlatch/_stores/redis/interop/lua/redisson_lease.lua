-- One lease in the format of Redisson's RLock: a hash, with an expiry, from its holder to a hold count.
-- Redisson ignores the further field "redlatch", which is {id, token, when it was granted, the latest serial}.
-- KEYS: the slot's own, lock key, Redisson's token counter
-- ARGV: the caller; id; "ask", "renew" or "release"; milliseconds of life, which a release may leave; channel;
--       grace; trait
-- Reply: {era, the token} if the id holds the name, or did until this release;
--        else {era, {the milliseconds that the key has left, those of the grace period}}
--@include clock
--@include era_check
--@include opening
local KEY, COUNTER = KEYS[4], KEYS[5]
local id, action, life, channel = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local pause = pause_for({grace = ARGV[6] + 0, trait = ARGV[7]})

local holder, fence, since, latest
local packed = redis.pcall('HGET', KEY, 'redlatch')
if type(packed) == 'string' then holder, fence, since, latest = cmsgpack.unpack(packed) end

-- Redisson observes no grace period and may have come and gone, so a missing lease is never put back.
if holder ~= id then
  local left = call('PTTL', KEY)
  if action ~= 'ask' or left ~= -2 or pause ~= 0 then
    -- Only a hash's holder will announce its release.
    return {era, {type(packed) == 'table' and -1 or left, pause}}
  end
  fence, since, latest = call('INCR', COUNTER), micros, SERIAL
  call('HSET', KEY, id, '1')
end

if SERIAL >= latest then
  -- First, because a full server allows it, and then the rest. A life of 0 deletes the key.
  call('PEXPIRE', KEY, life)
  if life ~= '0' then call('HSET', KEY, 'redlatch', cmsgpack.pack(id, fence, since, SERIAL)) end
end
-- Waiters sleep until the expiry that they last saw, so they must also hear of one that is brought forward.
if action == 'release' then redis.pcall('PUBLISH', channel, '0') end
return {era, fence}
