-- Describes a name in Redisson's format, or takes it from its holder.
-- KEYS: state, index, lock key
-- ARGV: whom to release ("-" nobody, "*" anyone, else a token), channel
-- Reply: {"free"}, {"java"}, {"other"} for a key that is no such lock, {"ours", id, token, age in microseconds,
--        milliseconds left}, or {"released"}
--@include clock
local KEY, which = KEYS[3], ARGV[1]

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
  seen = {'java'}
end

if (which == '*' and seen[1] ~= 'other') or (packed and which == format('%d', seen[3])) then
  call('DEL', KEY)
  redis.pcall('PUBLISH', ARGV[2], '0')
  return {'released'}
end
return seen
