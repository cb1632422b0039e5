-- The state machine: a name has holders and one queue. Scripts open names, change them, and commit.
-- Redis makes these functions anew on every call, so there are few of them.
--@include records
local unsaved = {}
-- If a script sets these, it collects the pushes for the calling client and returns them in its reply.
local caller, pushes

-- An exclusive holder has no entry in the index.
local function index(name, r, present)
  if r.token > 0 and r.mode == 'x' then return end
  local member = name.at .. format(r.token > 0 and 'H%016d' or 'Q%016d', r.token > 0 and r.deadline or r.since) .. r.id
  if present then call('ZADD', INDEX, '0', member) else call('ZREM', INDEX, member) end
end

local function enter(name, r, sign)
  index(name, r, sign > 0)
  if r.token == 0 then
    name.waiting = name.waiting + sign
  elseif r.mode == 'x' then
    name.sole, name.remirror = sign > 0 and r.id or '', true
  else
    name.used, name.remirror = name.used + sign * r.weight, true
  end
  name.changed, requests[r.id], unsaved[r.id] = true, sign > 0 and r, true
end

local function kind_of(r)
  return r.mode == 'p' and 'semaphore' or r.mode == 'g' and 'countdown' or 'lock'
end

local function add(name, r)
  name.kind = kind_of(r)
  enter(name, r, 1)
end

local function remove(name, r)
  enter(name, r, -1)
end

local function drop(name, r)
  remove(name, r)
  if dropped and r.token > 0 and r.deadline >= math.max(dropped, opens) then
    dropped, stamp = r.deadline + 1, format('%s/%d', era, now - r.deadline - 1)
    call('HDEL', STATE, '') -- see commit
    call('HSET', STATE, '#dropped', format('%d', dropped))
  end
end

local function set_deadline(name, r, deadline)
  if not next(unsaved) then call('HDEL', STATE, '') end -- see commit
  index(name, r, false)
  r.deadline = deadline
  index(name, r, true)
  name.remirror, unsaved[r.id] = true, true
end

local function end_countdown(name)
  call('ZREMRANGEBYLEX', INDEX, '[' .. name.at .. 'T', '(' .. name.at .. 'U')
  name.countdown, name.changed = nil, true
end

-- The records are the truth. The lock key mirrors them for other libraries, and may be theirs.
local function open(key)
  local name = load_name(key)
  if name.opened then return name end
  name.opened = true
  local value = redis.pcall('GET', key)
  -- In an era that began with a loss, a value of ours with no holder is left from an older one.
  name.mirrored = (name.sole ~= '' or name.used > 0 or opens > 0)
    and type(value) == 'string' and string.sub(value, 1, 9) == BRAND
  name.foreign = value and not name.mirrored

  if name.sole ~= '' and request(name.sole).deadline < now then drop(name, request(name.sole)) end
  if name.used > 0 then
    for _, id in ipairs(members(name, 'H', nil, format('%016d', now))) do drop(name, request(id)) end
  end
  if name.countdown and name.countdown.ends < now then end_countdown(name) end
  name.expired = name.changed
  return name
end

-- Whether the holders' key is there, or can only have been evicted. Deleting it forces a release.
local function intact(name)
  if name.mirrored or name.foreign then return name.mirrored end
  local stats = redis.pcall('INFO', 'stats')
  return type(stats) == 'string' and string.find(stats, '\nevicted_keys:[1-9]') ~= nil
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

-- When the name may come free with no release to announce it. A foreign holder is polled.
local function blocked_until(name)
  if name.kind == 'countdown' then return math.huge end
  if opens > now then return opens end
  if name.foreign then return now + 25 end
  local id = name.sole ~= '' and name.sole or members(name, 'H', '1')[1]
  return id and request(id).deadline + 1 or math.huge
end

-- Pushes a token, or 0 for "ask again". False only if the waiter was subscribed on this very node and no longer is.
-- PUBLISH's own count would come too late: a push also reaches replicas, and a token cannot be taken back.
local function tell(r, news)
  local client, sharded = string.sub(r.id, 10, 25), r.listens == 's'
  if client == caller then
    pushes[#pushes + 1] = format('%s %d %d %s', r.id, r.serial, news, stamp)
    return true
  end
  if r.listens == '-' then return true end
  local channel = STATE .. ':' .. client
  local present = r.listens == 'b' or redis.pcall('PUBSUB', sharded and 'SHARDNUMSUB' or 'NUMSUB', channel)[2] ~= 0
  redis.pcall(sharded and 'SPUBLISH' or 'PUBLISH', channel, format('%s %d %d %s', r.id, r.serial, present and news or 0, stamp))
  return present
end

-- A waiter's grant keeps its place's deadline, so that dead waiters lapse together.
local function grant(name, r)
  token = token + 1
  r.token, r.since = token, micros
  if r.mode ~= 'g' then add(name, r) end
end

-- Serves the head of the queue for as long as it is admitted, and gives the id of the one that is not.
-- `asker` learns by its answer, not by a push.
local function advance(name, asker)
  while name.waiting > 0 do
    if not asker and name.sole ~= '' and name.asks_by <= blocked_until(name) then return end
    local id = members(name, 'Q', '1')[1]
    if not id then
      name.waiting, name.changed = 0, true
      return
    end
    local r = request(id)
    if r.deadline < now then
      remove(name, r)
    elseif r.mode == 'g' and not name.countdown then
      remove(name, r)
      tell(r, 0)
    elseif admits(name, r) then
      remove(name, r)
      if id == asker or tell(r, token + 1) then grant(name, r) end
    elseif id == asker or r.asks_at <= blocked_until(name) + 25 then
      return id
    elseif tell(r, 0) then
      -- It would have slept through the holder's expiry.
      r.asks_at, unsaved[id] = now, true
    else
      remove(name, r)
    end
  end
end

-- Drops what dead clients left on names that nobody asks for again, by sampling as Redis does for keys.
local function sweep()
  for _ = 1, 64 do
    local stale = false
    for _, field in ipairs(call('HRANDFIELD', STATE, '12')) do
      local tag, rest = string.sub(field, 1, 1), string.sub(field, 2)
      local r = tag == 'r' and request(rest)
      local name = tag == 'n' and load_name(rest)
      if r and r.deadline < now then
        drop(load_name(r.key), r)
        stale = true
      elseif name and name.countdown and name.countdown.ends < now then
        end_countdown(name)
        stale = true
      end
    end
    if not stale then return end
  end
end

-- Deletions come first: a full server refuses only a script's first write, and only if that needs memory.
-- A lock key is written once and last: in a slot that is being moved, a deleted key is out of reach.
local function commit()
  if token - token % SWEEP_EVERY > first_token then sweep() end
  local gone, saved = {}, {}
  if token ~= first_token then saved = {'#token', format('%d', token)} end
  for id in pairs(unsaved) do
    local r, n = requests[id], #saved
    if r then
      saved[n + 1], saved[n + 2] = 'r' .. id, cmsgpack.pack(r.key, r.mode, r.weight, r.limit, r.token, r.deadline,
        r.serial, r.since, r.listens, r.asks_at, r.batch, r.results)
    else
      gone[#gone + 1] = 'r' .. id
    end
  end
  for key, name in pairs(names) do
    local n = #saved
    if name.changed and not in_use(name) then
      gone[#gone + 1] = 'n' .. key
    elseif name.changed and (name.waiting > 0 or name.countdown) then
      saved[n + 1], saved[n + 2] =
        'n' .. key, cmsgpack.pack(name.kind, name.sole, name.used, name.waiting, name.asks_by, name.countdown)
    elseif name.changed then
      saved[n + 1], saved[n + 2] = 'n' .. key, cmsgpack.pack(name.kind, name.sole, name.used, 0)
    end
  end
  -- Lua can pass only some thousands of arguments at once.
  for i = 1, #gone, 1000 do call('HDEL', STATE, unpack(gone, i, math.min(i + 999, #gone))) end
  for i = 1, #saved, 1000 do call('HSET', STATE, unpack(saved, i, math.min(i + 999, #saved))) end

  for key, name in pairs(names) do
    if name.remirror and name.opened and not name.foreign then
      local deadline = name.sole ~= '' and request(name.sole).deadline or 0
      if name.used > 0 then
        local last = call('ZREVRANGEBYLEX', INDEX, '(' .. name.at .. 'I', '[' .. name.at .. 'H', 'LIMIT', '0', '1')[1]
        deadline = math.max(deadline, last and string.sub(last, #name.at + 2, #name.at + 17) + 0 or 0)
      end
      if deadline > 0 then
        call('SET', key, name.sole ~= '' and name.sole or BRAND .. 'shared', 'PXAT', format('%d', deadline))
      elseif name.mirrored then
        call('DEL', key)
      end
    end
  end
end
