-- Asks and releases, in order. An ask is a first try or a waiter's heartbeat. A release also leaves the queue.
-- KEYS: state, index, a lock key per step
-- ARGV: serial, then per step one of
--   "id mode weight limit ttl beat listens ticket under"   ask; beat 0 does not queue
--   "id" or "id keep"                                      release, leaving the name taken for `keep` ms more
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
local first_id, first_ttl = string.match(ARGV[2], '^(%S+) x 1 1 (%d+)')
local lone_release = #KEYS == 3 and not first_ttl
if lone_release and released_alone(KEYS[3], ARGV[2]) then return {'', 0} end

--@include clock
--@include era_check

local reply, step = {stamp, 0}, 3
while step <= #KEYS and not lone_release do
  local key, id, ttl = KEYS[step], first_id, first_ttl
  if step > 3 then id, ttl = string.match(ARGV[step - 1], '^(%S+) x 1 1 (%d+)') end
  if not ttl then
    if not released_alone(key, ARGV[step - 1]) then break end
    reply[step - 1] = 0
  elseif opens <= now and call('HEXISTS', STATE, 'n' .. key) == 0
    and call('SET', key, id, 'NX', 'PXAT', format('%d', now + ttl)) then
    token = token + 1
    call('HSET', STATE, '#token', format('%d', token), 'n' .. key, cmsgpack.pack('lock', id, 0, 0),
      'r' .. id, cmsgpack.pack(key, 'x', 1, 1, token, now + ttl, ARGV[1] + 0, micros))
    reply[step - 1] = token
  else
    break
  end
  step = step + 1
end
if step > #KEYS and token - token % SWEEP_EVERY <= first_token then return reply end

--@include machine
--@include asking

local function retry_in(name, r, first)
  local wait = blocked_until(name) - now
  r.asks_at = now + math.min(r.beat, first and wait or math.max(wait, math.floor(r.beat / 4)))
  if r.asks_at > name.asks_by then name.asks_by, name.changed = r.asks_at, true end
  return r.asks_at - now
end

local function ask(r)
  local name = open(r.key)
  local known = request(r.id)
  if known and known.token > 0 then return regrant(name, known, r) end
  if known and known.serial > SERIAL then return busy(known, r.beat) end
  if known then
    r.since, r.new = known.since, false
    remove(name, known)
  elseif name.sole == '' or name.expired then
    advance(name)
  end

  local refusal = objection(name, r)
  if refusal then return refusal end
  if enters(name, r) then
    grant(name, r)
    return r.token
  end
  if r.beat == 0 then return busy(r, 0) end
  if name.countdown and name.countdown.ends < r.deadline then name.countdown.ends = r.deadline end
  add(name, r)
  -- A newcomer is last, so nothing ahead of it can move.
  local first = name.waiting == 1
  if not r.new then first = advance(name, r.id) == r.id end
  return r.token > 0 and r.token or busy(r, retry_in(name, r, first))
end

local function release(key, text)
  local id, keep = string.match(text, '^(%S+) ?(%d*)$')
  local r = request(id)
  -- A lease that expired and is then released has not been dropped: it is known to have ended.
  if r and r.mode == 'x' and r.deadline < now then r.deadline = 0 end
  local name = open(key)
  r = request(id)
  -- During a grace period a valid lease may simply not have been put back yet.
  local gone = opens <= now and (not r or (r.token > 0 and not intact(name)))
  if r and r.token > 0 and keep ~= '' then
    r.serial = SERIAL
    set_deadline(name, r, now + keep)
  elseif r then
    remove(name, r)
  end
  advance(name)
  return gone and 1 or 0
end

caller, pushes = string.sub(ARGV[2], 10, 25), {}
for i = step, #KEYS do
  local r = parse(KEYS[i], ARGV[i - 1], i)
  reply[i - 1] = r and ask(r) or release(KEYS[i], ARGV[i - 1])
end
commit()
reply[1] = stamp
for _, push in ipairs(pushes) do reply[#reply + 1] = push end
return reply
