-- Asks for names, each on its own: first tries and waiters' heartbeats alike.
-- KEYS: state, index, a lock key per request
-- ARGV: serial, then per request "id mode weight limit ttl beat listens ticket under"; beat 0 does not queue
-- Reply: the era, then an answer per request
--@include clock
--@include era_check

-- The usual case, ahead of the cost of the machine: one exclusive request for a name that nobody uses.
if #KEYS == 3 and opens <= now and (token + 1) % SWEEP_EVERY ~= 0 then
  local key = KEYS[3]
  local id, ttl = string.match(ARGV[2], '^(%S+) x 1 1 (%d+)')
  if id and call('HEXISTS', STATE, 'n' .. key) == 0
    and call('SET', key, id, 'NX', 'PXAT', format('%d', now + ttl)) then
    call('HSET', STATE, '#token', format('%d', token + 1), 'n' .. key, cmsgpack.pack('lock', id, 0, 0),
      'r' .. id, cmsgpack.pack(key, 'x', 1, 1, token + 1, now + ttl, ARGV[1] + 0, micros))
    return {era, token + 1}
  end
end

--@include machine
--@include asking

local function retry_in(name, r, first)
  local wait = blocked_until(name) - now
  return math.min(r.beat, first and wait or math.max(wait, math.floor(r.beat / 4)))
end

local function wait_on(name, r)
  advance(name, r.id)
  if r.token > 0 then return r.token end
  local retry = retry_in(name, r, name.head == r.id)
  r.asks_at = now + retry
  store(name, r)
  return busy(r, retry)
end

local function ask(r)
  local name = open(r.key)
  local known = request(r.id)
  if known then write_even_if_full() end
  if known and known.token > 0 then return regrant(name, known, r) end
  if known and known.serial > SERIAL then return busy(known, r.beat) end
  if known then
    r.since = known.since
    remove(name, known)
  elseif name.sole == '' or name.changed then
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
  if r.since ~= micros then
    add(name, r)
    return wait_on(name, r)
  end
  -- A newcomer is last, so nothing ahead of it can move.
  name.kind = KINDS[r.mode]
  local retry = retry_in(name, r, name.waiting == 0)
  r.asks_at = now + retry
  add(name, r)
  return busy(r, retry)
end

local reply = {era}
for i = 3, #KEYS do reply[i - 1] = ask(parse(KEYS[i], ARGV[i - 1])) end
commit()
return reply
