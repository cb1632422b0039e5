-- Asks and releases, in order. An ask is a first try or a waiter's heartbeat. A release also leaves the queue.
-- KEYS: the slot's own, then a lock key per step
-- ARGV: the caller, then per step one of
--   "id mode weight limit ttl grace trait party beat listens ticket under"   ask; beat 0 does not queue
--   "id" or "id keep"                                  release, leaving the name taken for `keep` ms more
-- Reply: the stamp, an answer per step (for a release, 1 if it was already gone), then any pushes for this client

-- A name with one exclusive holder and nobody else is the usual case, and skips the cost of the machine.
local function released_alone(key, id)
  if redis.call('HGET', KEYS[1], 'n' .. key) ~= cmsgpack.pack('lock', id, 0, 0)
    or redis.pcall('GET', key) ~= id then return false end
  redis.call('HDEL', KEYS[1], 'n' .. key, 'r' .. id)
  redis.call('DEL', key)
  return true
end

-- That grants nothing, so on its own it needs neither clock nor era.
local EXCLUSIVE_ASK = '^(%S+) x 1 1 (%d+) (%d+) (%S) %-'
local id, ttl, grace, trait = string.match(ARGV[2], EXCLUSIVE_ASK)
local lone_release = #KEYS == 4 and not ttl
if lone_release and released_alone(KEYS[4], ARGV[2]) then return {'', 0} end

--@include clock
--@include era_check

-- The latest end of a grace period among those who are granted.
local opened = 0
local reply, step = {era, 0}, 4
while step <= #KEYS and not lone_release do
  local key, text = KEYS[step], ARGV[step - 2]
  if step > 4 then id, ttl, grace, trait = string.match(text, EXCLUSIVE_ASK) end
  if not ttl then
    if not released_alone(key, text) then break end
    reply[step - 2] = 0
  elseif changed + grace <= now and call('HEXISTS', STATE, 'n' .. key) == 0 and call('SET', key, id, 'NX', 'PX', ttl) then
    token, opened = math.max(token + 1, token_floor), math.max(opened, changed + grace)
    call('HSET', STATE, '#token', format('%d', token), 'n' .. key, cmsgpack.pack('lock', id, 0, 0),
      'r' .. id, cmsgpack.pack(key, 'x', 1, 1, token, now + ttl, SERIAL, micros, nil, nil, nil, nil,
        trait, grace + 0, era, math.min(ttl, grace), client_now))
    reply[step - 2] = token
  else
    break
  end
  step = step + 1
end
if step > #KEYS and (token - token % SWEEP_EVERY <= first_token or call('HLEN', STATE) <= idle_size + 2) then
  if dropped then reply[1] = format('%s/%d', era, now - math.max(dropped, opened)) end
  return reply
end

--@include machine
--@include asking

local function retry_in(name, r, first)
  local wait = blocked_until(name, r) - now
  r.asks_at = now + math.min(r.beat, first and wait or math.max(wait, math.floor(r.beat / 4)))
  if r.asks_at > name.asks_by then name.asks_by, name.changed = r.asks_at, true end
  return r.asks_at - now
end

local function ask(r)
  local name = open(r.key, r.id)
  local earlier = granted_before(name, r)
  if earlier then return earlier end
  local known = request(r.id)
  if known and known.serial > SERIAL then return busy(name, known, r.beat) end
  if known then
    r.since, r.new = known.since, false
    remove(name, known)
  elseif name.sole == '' or name.expired then
    advance(name, r)
  end

  local refusal = objection(name, r)
  if refusal then return refusal end
  if enters(name, r) then
    grant(name, r)
    return grant_of(r)
  end
  if r.beat == 0 or opening(r) == math.huge then return busy(name, r, 0) end
  if name.countdown and name.countdown.ends < r.deadline then name.countdown.ends = r.deadline end
  add(name, r)
  -- A newcomer is last, so nothing ahead of it can move.
  local first = name.waiting == 1
  if not r.new then first = advance(name, r) == r.id end
  return r.token > 0 and grant_of(r) or busy(name, r, retry_in(name, r, first))
end

local function release(key, text)
  local own, keep = string.match(text, '^(%S+) ?(%d*)$')
  local r = request(own)
  -- A lease that expired and is then released has not been dropped: it is known to have ended.
  if r and r.mode == 'x' and r.deadline < now then r.deadline = 0 end
  local name = open(key, own)
  r = request(own)
  local gone = not r or (r.token > 0 and not intact(name))
  if r and r.token > 0 and keep ~= '' then
    r.serial, r.trait, r.client_time = SERIAL, 'f', nil
    set_deadline(name, r, now + keep)
  elseif r then
    remove(name, r)
  end
  advance(name, r)
  return gone and 1 or 0
end

caller, pushes = string.sub(ARGV[2], 10, 25), {}
for i = step, #KEYS do
  local r = parse(KEYS[i], ARGV[i - 2], i)
  reply[i - 2] = r and ask(r) or release(KEYS[i], ARGV[i - 2])
  if dropped and r and type(reply[i - 2]) ~= 'table' then opened = math.max(opened, opening(r)) end
end
commit()
reply[1] = stamp(opened)
for _, push in ipairs(pushes) do reply[#reply + 1] = push end
return reply
