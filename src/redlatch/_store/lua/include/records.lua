-- Reading the records of names and requests. A request with token 0 is waiting.
local HOLDERS, QUEUE, COUNTED = 'H', 'Q', 'T'
local AFTER = {H = 'I', Q = 'R', T = 'U'}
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

-- `sole` is the exclusive holder's id, and `used` the weight of the shared holders.
local function load_name(key)
  local name = names[key]
  if name then return name end
  local kind, sole, used, waiting, countdown = false, '', 0, 0, nil
  local packed = call('HGET', STATE, 'n' .. key)
  if packed then kind, sole, used, waiting, countdown = cmsgpack.unpack(packed) end
  name = {key = key, kind = kind, sole = sole, used = used, waiting = waiting, countdown = countdown}
  names[key] = name
  return name
end

-- The index is one sorted set, ordered by name, section, a 16-digit number and request id.
local function position(name, section, number)
  return #name.key .. ':' .. name.key .. section .. (number and format('%016d', number) or '')
end

local function ids(name, members)
  local start = #position(name, QUEUE) + 17
  for i = 1, #members do members[i] = string.sub(members[i], start) end
  return members
end

local function bounds(name, section)
  return '[' .. position(name, section), '(' .. position(name, AFTER[section])
end

local function members(name, section, count)
  local low, high = bounds(name, section)
  return ids(name, call('ZRANGEBYLEX', INDEX, low, high, 'LIMIT', '0', count or '-1'))
end

local function expired_sharers(name)
  local low = bounds(name, HOLDERS)
  return ids(name, call('ZRANGEBYLEX', INDEX, low, '(' .. position(name, HOLDERS, now)))
end

-- Ids begin with a brand of the prefix, which tells our values on a lock key from anyone else's.
local BRAND = string.sub(ARGV[2], 1, 9)

local function branded(value)
  return type(value) == 'string' and string.sub(value, 1, 9) == BRAND
end
