-- A hash that has once had a long entry stays a hash table in memory, but Redis loads a small one in a compact
-- form. So its encoding shows whether it has come from a snapshot, a RESTORE or a full resync since then.
local function encoding_of(key)
  local encoding = redis.pcall('OBJECT', 'ENCODING', key)
  return type(encoding) == 'string' and encoding
end

-- Gives the encoding. A user who cannot read it must not wipe the sign of a reload for those who can.
local function plant(key)
  if not encoding_of(key) and call('HLEN', key) > 0 then return false end
  -- How long is long enough is a setting of the server's.
  for _, length in ipairs({256, 65536}) do
    local long = string.rep(' ', length)
    call('HSET', key, '', '', long, '')
    call('HDEL', key, long)
    if encoding_of(key) == 'hashtable' then break end
  end
  return encoding_of(key)
end

local function reloaded(key, planted)
  local encoding = encoding_of(key)
  return planted and encoding and encoding ~= planted
end
