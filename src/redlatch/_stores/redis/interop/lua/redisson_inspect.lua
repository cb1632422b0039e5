-- Describes a name in Redisson's format, or takes it from its holder.
-- KEYS: the slot's own, lock key
-- ARGV: the caller; the id of a holder to release, or "-"; channel
-- Reply: {"free"}, {"java", id}, {"other"} for a key that is no such lock, {"ours", id, token, age in microseconds,
--        milliseconds left}, or {"released"}
--@include clock
local KEY, which = KEYS[4], ARGV[2]

local kind = call('TYPE', KEY).ok
if kind ~= 'hash' then return {kind == 'none' and 'free' or 'other'} end

-- With no prefix, a name may be the key of anyone's data, which must not be taken for a lock and deleted.
local seen = {'other'}
local packed = call('HGET', KEY, 'redlatch')
if packed then
  local id, fence, since = cmsgpack.unpack(packed)
  seen = {'ours', id, fence, micros - since, call('PTTL', KEY)}
elseif call('HLEN', KEY) == 1 and string.find(call('HKEYS', KEY)[1], '^%x+%-%x+%-%x+%-%x+%-%x+:%-?%d+$')
  and call('PTTL', KEY) >= 0 then
  seen = {'java', call('HKEYS', KEY)[1]}
end

if which == seen[2] then
  call('DEL', KEY)
  redis.pcall('PUBLISH', ARGV[3], '0')
  return {'released'}
end
return seen
