-- A hash that has once had a long entry stays a hash table in memory, but Redis loads a small one in a compact
-- form. So its encoding shows whether it has come from a snapshot, a RESTORE or a full resync since then.
local LONG = string.rep(' ', 256)

local function encoding_of(key)
  local encoding = redis.pcall('OBJECT', 'ENCODING', key)
  return type(encoding) == 'string' and encoding
end

local function plant(key)
  call('HSET', key, '', '', LONG, '')
  call('HDEL', key, LONG)
  return encoding_of(key)
end

local function reloaded(key, planted)
  local encoding = encoding_of(key)
  return planted and encoding and encoding ~= planted
end
