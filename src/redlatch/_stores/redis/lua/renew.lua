-- Confirms leases and sets their time left. During a grace period, puts back those of an older era.
-- KEYS: state, index, a lock key per lease
-- ARGV: serial, then per lease "id mode weight limit ttl token era"; the era is "-" once the lease has lapsed
-- Reply: the era, then the positions, from 0, of the leases that are not held
--@include clock
--@include era_check
--@include machine
local SERIAL = ARGV[1] + 0

-- Valid leases never conflict. Two writers meet only if one request was delayed past its lease.
local function reclaim(name, r)
  local rival = r.mode == 'x' and name.sole ~= '' and request(name.sole)
  if name.foreign or (rival and rival.token > r.token) then return false end
  if rival then remove(name, rival) end
  add(name, r)
  return true
end

local function renew(key, text)
  local id, mode, weight, limit, ttl, fence, from = string.match(text, '^(%S+) (%S) (%d+) (%d+) (%d+) (%d+) (%S+)$')
  local name = open(key)
  local r = request(id)
  fence = fence + 0
  if r and r.token > 0 then
    if not intact(name) then return false end
    if r.serial <= SERIAL then
      r.serial, r.token = SERIAL, fence
      set_deadline(name, r, now + ttl)
      advance(name)
    end
  elseif r or opens <= now or from == '-' or from == era then
    return false
  elseif not reclaim(name, {id = id, key = key, mode = mode, weight = weight + 0, limit = limit + 0,
    token = fence, deadline = now + ttl, serial = SERIAL, since = micros}) then
    return false
  end
  -- On a quorum the token may be another node's.
  if fence > token then token = fence end
  return true
end

call('HDEL', STATE, '') -- lets a reclaim through on a full server
local reply = {era}
for i = 3, #KEYS do
  if not renew(KEYS[i], ARGV[i - 1]) then reply[#reply + 1] = i - 3 end
end
commit()
return reply
