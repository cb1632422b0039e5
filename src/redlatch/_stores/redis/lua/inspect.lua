-- Changes no record, so that looking cannot start an era.
-- KEYS: the slot's own, and for "name" and "load" the lock key
-- ARGV: the caller; id_prefix; "name", "load" or "scan"; for "scan" a cursor and a pattern of lock keys
-- Reply: a description; {exclusive?, shared weight}; or {cursor, descriptions...}
--@include clock
local era = call('HGET', STATE, '#era')
--@include records

local function foreign(name)
  local value = redis.pcall('GET', name.key)
  return value and not mirrors(name, value)
end

-- {key, kind, count, left, then nine items per request: holders first, then the queue in order}
local function describe(name)
  local countdown = name.countdown and name.countdown.ends >= now and name.countdown
  local out = {name.key, name.kind or '', countdown and countdown.total or -1, countdown and countdown.left or -1}
  local function list(some)
    for _, id in ipairs(some) do
      local r = request(id)
      if r and ends(r) >= now then
        local n = #out
        out[n + 1], out[n + 2], out[n + 3], out[n + 4] = id, r.mode, r.weight, r.limit
        out[n + 5], out[n + 6], out[n + 7], out[n + 8] = r.token, micros - r.since, ends(r) - now, r.grace or -1
        out[n + 9] = r.party or '1/1/0'
      end
    end
  end
  if name.sole ~= '' then list({name.sole}) end
  if name.used > 0 then list(members(name, 'H')) end
  if name.waiting > 0 then list(members(name, 'Q')) end
  return out
end

if ARGV[3] == 'scan' then
  local page = call('HSCAN', STATE, ARGV[4], 'MATCH', 'n' .. ARGV[5], 'COUNT', '2000')
  local reply = {page[1]}
  for i = 1, #page[2], 2 do reply[#reply + 1] = describe(load_name(string.sub(page[2][i], 2))) end
  return reply
end

local name = load_name(KEYS[4])
if ARGV[3] == 'name' then
  local out = describe(name)
  if foreign(name) then out[2] = 'foreign' end
  return out
end

local used = name.used
for _, id in ipairs(members(name, 'H', nil, format('%016d', now))) do used = used - request(id).weight end
local exclusive = foreign(name) or (name.sole ~= '' and request(name.sole) and ends(request(name.sole)) >= now)
return {exclusive and 1 or 0, used}
