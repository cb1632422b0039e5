-- The state machine: a name has holders and one queue. Scripts open names, change them, and commit.
--@include records
local KINDS = {x = 'lock', s = 'lock', p = 'semaphore', g = 'countdown'}
local FOREIGN_POLL = 25
local PROD, FORCED = 0, -1
local first_token = token

-- A full server refuses only a script's first write, and only if that needs memory.
local function write_even_if_full()
  call('HDEL', STATE, '')
end

local function member(name, r)
  if r.token == 0 then return position(name, QUEUE, r.since) .. r.id end
  return r.mode ~= 'x' and position(name, HOLDERS, r.deadline) .. r.id
end

local function unindex(name, r)
  local entry = member(name, r)
  if entry then call('ZREM', INDEX, entry) end
end

local function store(name, r)
  local entry = member(name, r)
  if entry then call('ZADD', INDEX, '0', entry) end
  call('HSET', STATE, 'r' .. r.id, cmsgpack.pack(r.key, r.mode, r.weight, r.limit, r.token, r.deadline,
    r.serial, r.since, r.listens, r.asks_at, r.batch, r.results))
  requests[r.id] = r
  if r.token > 0 then name.remirror = true end
end

local function count(name, r, sign)
  if r.token == 0 then
    name.waiting = math.max(name.waiting + sign, 0)
  elseif r.mode == 'x' then
    name.sole = sign > 0 and r.id or ''
  else
    name.used = name.used + sign * r.weight
  end
  name.changed = true
end

local function add(name, r)
  name.kind = KINDS[r.mode]
  count(name, r, 1)
  store(name, r)
end

local function remove(name, r)
  unindex(name, r)
  call('HDEL', STATE, 'r' .. r.id)
  requests[r.id] = false
  count(name, r, -1)
  if r.token > 0 then name.remirror = true end
end

local function set_deadline(name, r, deadline)
  if r.token > 0 then unindex(name, r) end
  r.deadline = deadline
  store(name, r)
end

local function end_countdown(name)
  call('ZREMRANGEBYLEX', INDEX, bounds(name, COUNTED))
  name.countdown, name.changed = nil, true
end

local function expire(name)
  if name.sole ~= '' then
    local holder = request(name.sole)
    if holder.deadline < now then remove(name, holder) end
  end
  if name.used > 0 then
    for _, id in ipairs(expired_sharers(name)) do remove(name, request(id)) end
  end
  if name.countdown and name.countdown.ends < now then end_countdown(name) end
end

-- The records are the truth. The lock key mirrors them for other libraries, and may be theirs.
local function open(key)
  local name = load_name(key)
  if name.opened then return name end
  name.opened = true
  local held = name.sole ~= '' or name.used > 0
  local value = redis.pcall('GET', key)
  -- In an era that began with a loss, a value of ours with no holder is left from an older one.
  name.mirrored = branded(value) and (held or opens > 0)
  name.foreign = value and not name.mirrored
  expire(name)
  return name
end

-- Whether the holders' key is there, or can only have been evicted. Deleting it forces a release.
local evictions
local function intact(name)
  if name.mirrored or name.foreign then return name.mirrored end
  if evictions == nil then
    local stats = redis.pcall('INFO', 'stats')
    evictions = type(stats) == 'string' and string.find(stats, '\nevicted_keys:[1-9]') ~= nil
  end
  return evictions
end

local function in_use(name)
  return name.sole ~= '' or name.used > 0 or name.waiting > 0 or name.countdown ~= nil
end

-- The one rule in which the kinds differ.
local function admits(name, r)
  if r.mode == 'g' then return name.countdown and name.countdown.left == 0 end
  if opens > now or name.foreign then return false end
  if name.sole ~= '' then return r.mode == 's' and name.sole == r.under end
  if r.mode == 'x' then return name.used == 0 end
  return r.mode == 's' or name.used + r.weight <= r.limit
end

-- When the name may come free with no release to announce it.
local function blocked_until(name)
  if name.kind == 'countdown' then return math.huge end
  if opens > now then return opens end
  if name.foreign then return now + FOREIGN_POLL end
  local id = name.sole ~= '' and name.sole or members(name, HOLDERS, '1')[1]
  return id and request(id).deadline + 1 or math.huge
end

local function channel(r)
  return STATE .. ':' .. string.sub(r.id, 10, 25)
end

local function message(r, news)
  return format('%s %d %d %s', r.id, r.serial, news, era)
end

-- False only if the waiter was subscribed on this very node and no longer is.
local function tell(r, news)
  if r.listens == '-' then return true end
  local heard = redis.pcall(r.listens == 's' and 'SPUBLISH' or 'PUBLISH', channel(r), message(r, news))
  return heard ~= 0 or r.listens == 'b'
end

-- A waiter's grant keeps its place's deadline, so that dead waiters lapse together.
local function grant(name, r)
  token = token + 1
  r.token, r.since = token, micros
  if r.mode ~= 'g' then add(name, r) end
end

-- Serves the head of the queue for as long as it is admitted. `asker` learns by reply, not by push.
local function advance(name, asker)
  name.head = nil
  while name.waiting > 0 do
    local id = members(name, QUEUE, '1')[1]
    if not id then
      name.waiting, name.changed = 0, true
      return
    end
    local r = request(id)
    if r.deadline < now then
      remove(name, r)
    elseif r.mode == 'g' and not name.countdown then
      remove(name, r)
      tell(r, PROD)
    elseif admits(name, r) then
      remove(name, r)
      if id == asker or tell(r, token + 1) then grant(name, r) end
    elseif id == asker or r.asks_at <= blocked_until(name) + FOREIGN_POLL then
      name.head = id
      return
    elseif tell(r, PROD) then
      -- It would have slept through the holder's expiry.
      r.asks_at = now
      store(name, r)
    else
      remove(name, r)
    end
  end
end

-- Drops what dead clients left on names that nobody asks for again, by sampling as Redis does for keys.
local function sweep()
  for _ = 1, 32 do
    local stale = 0
    for _, field in ipairs(call('HRANDFIELD', STATE, '8')) do
      local tag, rest = string.sub(field, 1, 1), string.sub(field, 2)
      local r = tag == 'r' and request(rest)
      local name = tag == 'n' and load_name(rest)
      if r and r.deadline < now then
        remove(load_name(r.key), r)
        stale = stale + 1
      elseif name and name.countdown and name.countdown.ends < now then
        end_countdown(name)
        stale = stale + 1
      end
    end
    if stale == 0 then return end
  end
end

local function mirror(name)
  local deadline = name.sole ~= '' and request(name.sole).deadline or 0
  if name.used > 0 then
    local low, high = bounds(name, HOLDERS)
    local last = ids(name, call('ZREVRANGEBYLEX', INDEX, high, low, 'LIMIT', '0', '1'))[1]
    deadline = math.max(deadline, last and request(last).deadline or 0)
  end
  if deadline > 0 then
    call('SET', name.key, name.sole ~= '' and name.sole or BRAND .. 'shared', 'PXAT', format('%d', deadline))
  elseif name.mirrored then
    call('DEL', name.key)
  end
end

-- Each lock key is written once and last: in a slot that is being moved, a deleted key is out of reach.
local function commit()
  if token ~= first_token then
    call('HSET', STATE, '#token', format('%d', token))
    if token - token % SWEEP_EVERY > first_token then sweep() end
  end
  for key, name in pairs(names) do
    if name.changed and in_use(name) then
      call('HSET', STATE, 'n' .. key, cmsgpack.pack(name.kind, name.sole, name.used, name.waiting, name.countdown))
    elseif name.changed then
      call('HDEL', STATE, 'n' .. key)
    end
    if name.remirror and name.opened and not name.foreign then mirror(name) end
  end
end
