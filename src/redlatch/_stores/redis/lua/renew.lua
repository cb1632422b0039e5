-- Confirms leases and sets their time left. During a lease's grace period, puts it back if it is of an older era.
-- KEYS: the slot's own, then a lock key per lease
-- ARGV: the caller, then per lease "id mode weight limit ttl grace trait party token era"; the era is "-" once it has lapsed
-- Reply: the era, then the positions, from 0, of the leases that are not held
--@include clock
--@include era_check
--@include machine

-- Valid leases never conflict, so of two writers the one with the lower token is from a stale copy, or was delayed.
local function reclaim(name, r)
  local rival = name.sole ~= '' and request(name.sole)
  if name.foreign and type(name.value) == 'string' and string.sub(name.value, 1, 9) == ID_PREFIX then name.foreign = false end
  if name.foreign or (rival and rival.token > r.token) then return false end
  if rival and r.mode == 'x' then remove(name, rival) end
  if request(r.id) then remove(name, request(r.id)) end
  add(name, r)
  name.mirrored = true
  return true
end

local function renew(key, text)
  local id, mode, weight, limit, ttl, grace, trait, party, fence, from =
    string.match(text, '^(%S+) (%S) (%d+) (%d+) (%d+) (%d+) (%S) (%S+) (%d+) (%S+)$')
  local name = open(key, id)
  local r = request(id)
  if r and r.token > 0 then
    if not intact(name) or (r.mode == 'x' and name.sole ~= id) then return false end
    if r.serial > SERIAL then return true end
    set_deadline(name, r, now + ttl)
  else
    r = {id = id, key = key, mode = mode, weight = weight + 0, limit = limit + 0, token = fence + 0,
      deadline = now + ttl, since = micros, trait = trait, grace = grace + 0}
    if from == '-' or from == era or opening(r) <= now or not reclaim(name, r) then return false end
  end
  r.serial, r.token, r.trait, r.grace = SERIAL, fence + 0, trait, grace + 0
  r.era, r.window, r.client_time, r.party = era, math.min(ttl, grace), client_now, party ~= '-' and party or nil
  -- On a quorum the token may be another node's.
  token = math.max(token, r.token + tokens_of(r) - 1)
  advance(name, r)
  return true
end

call('HDEL', STATE, '') -- lets a reclaim through on a full server
local reply = {era}
for i = 4, #KEYS do
  if not renew(KEYS[i], ARGV[i - 2]) then reply[#reply + 1] = i - 4 end
end
commit()
return reply
