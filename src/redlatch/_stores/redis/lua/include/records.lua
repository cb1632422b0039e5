-- Reading the records of names and requests. A request with token 0 is waiting. Needs `era`.
local requests, names = {}, {}

-- The trait is r (renewed), f (fixed, or kept after its release) or d (its client says that Redis is durable).
-- A party is "tokens/callers/turn": the request stands for several callers of one client, or did.
-- The trait and the fields after it are missing where an earlier release wrote the record.
local function request(id)
  local r = requests[id]
  if r ~= nil then return r end
  local packed = call('HGET', STATE, 'r' .. id)
  r = false
  if packed then
    local key, mode, weight, limit, granted, deadline, serial, since, listens, asks_at, batch, results,
      trait, grace, last_era, window, client_time, party = cmsgpack.unpack(packed)
    r = {id = id, key = key, mode = mode, weight = weight, limit = limit, token = granted,
      deadline = deadline, serial = serial, since = since, listens = listens, asks_at = asks_at,
      batch = batch, results = results,
      trait = trait, grace = grace, era = last_era, window = window, client_time = client_time, party = party}
  end
  requests[id] = r
  return r
end

-- A renewed lease from before a loss may long have been released. If not, its holder is back within its grace.
local function ends(r)
  if r.era == era or r.trait ~= 'r' or r.grace == 0 then return r.deadline end
  return math.min(r.deadline, math.floor(era / 1000) + r.grace)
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
local function index(name, r, present)
  if r.token > 0 and r.mode == 'x' then return end
  local member = name.at .. format(r.token > 0 and 'H%016d' or 'Q%016d', r.token > 0 and r.deadline or r.since) .. r.id
  if present then call('ZADD', INDEX, '0', member) else call('ZREM', INDEX, member) end
end

-- A member that has outlived its record would fail every script on the name for good, so it is dropped.
local function members(name, section, count, below)
  local start, ids = name.at .. section, {}
  local found = call('ZRANGEBYLEX', INDEX, '[' .. start, '(' .. start .. (below or '~'), 'LIMIT', '0', count or '-1')
  for i = 1, #found do
    local r = request(string.sub(found[i], #start + 17))
    if r and (r.token > 0) == (section == 'H') then ids[#ids + 1] = r.id else call('ZREM', INDEX, found[i]) end
  end
  if found[1] and not ids[1] then return members(name, section, count, below) end
  return ids
end

-- Ids begin with a digest of the key prefix, which tells our values on a lock key from anyone else's.
local ID_PREFIX = string.sub(ARGV[2], 1, 9)

-- Whether a lock key's value stands for the name's records. A holder's id that has outlived its record does not.
local function mirrors(name, value)
  return type(value) == 'string' and string.sub(value, 1, 9) == ID_PREFIX
    and (name.sole ~= '' or name.used > 0 or string.sub(value, 10) == 'shared')
end
