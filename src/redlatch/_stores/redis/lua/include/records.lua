-- Reading the records of names and requests. A request with token 0 is waiting.
local requests, names = {}, {}

local function request(id)
  local r = requests[id]
  if r ~= nil then return r end
  local packed = call('HGET', STATE, 'r' .. id)
  r = false
  if packed then
    local key, mode, weight, limit, granted, deadline, serial, since, listens, asks_at, batch, results =
      cmsgpack.unpack(packed)
    r = {id = id, key = key, mode = mode, weight = weight, limit = limit, token = granted,
      deadline = deadline, serial = serial, since = since, listens = listens, asks_at = asks_at,
      batch = batch, results = results}
  end
  requests[id] = r
  return r
end

-- `sole` is the exclusive holder's id, `used` the weight of the shared holders, and `asks_by` a time
-- by which every waiter will have asked again.
local function load_name(key)
  local name = names[key]
  if name then return name end
  local kind, sole, used, waiting, asks_by, countdown = false, '', 0, 0, 0, nil
  local packed = call('HGET', STATE, 'n' .. key)
  if packed then kind, sole, used, waiting, asks_by, countdown = cmsgpack.unpack(packed) end
  name = {key = key, kind = kind, sole = sole, used = used, waiting = waiting, asks_by = asks_by or 0,
    countdown = countdown, at = format('%d', #key) .. ':' .. key, changed = false}
  names[key] = name
  return name
end

-- The index is one sorted set. A member is a name's `at`, a section, a 16-digit number and a request's id.
-- The sections are H (shared holders by deadline), Q (the queue by arrival) and T (a countdown's counts).
local function members(name, section, count, below)
  local start = name.at .. section
  local found = call('ZRANGEBYLEX', INDEX, '[' .. start, '(' .. start .. (below or '~'), 'LIMIT', '0', count or '-1')
  for i = 1, #found do found[i] = string.sub(found[i], #start + 17) end
  return found
end

-- Ids begin with a brand of the prefix, which tells our values on a lock key from anyone else's.
local BRAND = string.sub(ARGV[2], 1, 9)
