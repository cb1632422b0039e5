-- The state machine: a name has holders and one queue. Scripts open names, change them, and commit.
-- Redis makes these functions anew on every call, so there are few of them.
--@include records
--@include opening
local unsaved = {}
-- If a script sets these, it collects the pushes for the calling client and returns them in its reply.
local caller, pushes
-- How many more holders and waiters this call may clear away or serve. It keeps a script to some milliseconds.
local budget = 2000

local function enter(name, r, sign)
  index(name, r, sign > 0)
  if r.token == 0 then
    name.waiting = name.waiting + sign
  elseif r.mode == 'x' then
    if sign > 0 or name.sole == r.id then name.sole, name.remirror = sign > 0 and r.id or '', true end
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

local function set_deadline(name, r, deadline)
  if not next(unsaved) then call('HDEL', STATE, '') end -- see commit
  index(name, r, false)
  r.deadline = deadline
  index(name, r, true)
  name.remirror, unsaved[r.id] = true, true
end

-- For how long a holder that has expired here could still be valid, by its client's clock and the caller's.
-- If at all, then the server's clock has stepped forward, or else those two differ.
local function benefit_of_doubt(r)
  return r.token > 0 and r.deadline < now and r.client_time and r.window - math.max(client_now - r.client_time, 0) or 0
end

-- Drops a request whose time is up, or puts that off. False if it has time left.
local function expire(name, r)
  if ends(r) >= now then return false end
  local left = benefit_of_doubt(r)
  if left > 0 then
    r.window, r.client_time, name.mirrored = left, client_now, not name.foreign
    set_deadline(name, r, now + left)
    return true
  end
  remove(name, r)
  if dropped and r.token > 0 and ends(r) >= dropped then
    dropped = ends(r) + 1
    call('HDEL', STATE, '') -- see commit
    call('HSET', STATE, '#dropped', format('%d', dropped))
  end
  return true
end

local function end_countdown(name)
  call('ZREMRANGEBYLEX', INDEX, '[' .. name.at .. 'T', '(' .. name.at .. 'U')
  name.countdown, name.changed = nil, true
end

-- The records are the truth. The lock key mirrors them for other libraries, and may be theirs.
local function open(key, id)
  local name = load_name(key)
  if not name.opened then
    if name.sole ~= '' and not request(name.sole) then name.sole, name.changed = '', true end
    name.opened, name.value = true, redis.pcall('GET', key)
    name.mirrored = mirrors(name, name.value)
    name.foreign = name.value and not name.mirrored
    if name.sole ~= '' then expire(name, request(name.sole)) end
    while name.used > 0 and not name.unfinished do
      local earliest = members(name, 'H', '1')[1]
      if not (earliest and expire(name, request(earliest))) then break end
      budget = budget - 1
      name.unfinished = budget < 0
    end
    if name.countdown and name.countdown.ends < now then end_countdown(name) end
    name.expired = name.changed
  end
  if name.foreign and name.value == id then name.mirrored, name.foreign, name.remirror = true, false, true end
  return name
end

-- Whether the holders' key is there, or may have been evicted. Deleting it forces a release.
local function intact(name)
  if name.mirrored or name.foreign then return name.mirrored end
  local stats = redis.pcall('INFO', 'stats')
  return type(stats) ~= 'string' or string.find(stats, '\nevicted_keys:[1-9]') ~= nil
end

local function in_use(name)
  return name.sole ~= '' or name.used > 0 or name.waiting > 0 or name.countdown ~= nil
end

-- The one rule in which the kinds differ.
local function admits(name, r)
  if r.mode == 'g' then return name.countdown and name.countdown.left == 0 end
  if name.foreign or opening(r) > now then return false end
  if name.sole ~= '' then return r.mode == 's' and name.sole == r.under end
  if r.mode == 'x' then return name.used == 0 end
  return r.mode == 's' or name.used + r.weight <= r.limit
end

-- When the name may come free for a waiter with no release to announce it. A foreign holder is polled.
local function blocked_until(name, r)
  if name.kind == 'countdown' then return math.huge end
  if r and opening(r) > now then return opening(r) end
  if name.foreign then return now + 25 end
  local id = name.sole ~= '' and name.sole or members(name, 'H', '1')[1]
  return id and ends(request(id)) + 1 or math.huge
end

-- What a grant is stamped with: the era, and where there can be two primaries, for how many milliseconds no lease
-- has stopped being covered here, whether by being dropped or by the end of the grantee's grace period.
local function stamp(opened)
  return dropped and format('%s/%d', era, math.max(now - math.max(dropped, opened), 0)) or era
end

local function tokens_of(r)
  return r.party and string.match(r.party, '^%d+') + 0 or 1
end

-- Pushes a token, or 0 for "ask again". False only if the waiter was subscribed on this very node and no longer is.
-- PUBLISH's own count would come too late: a push also reaches replicas, and a token cannot be taken back.
local function tell(r, news)
  local client, sharded = string.sub(r.id, 10, 25), r.listens == 's'
  local stamped = stamp(dropped and math.min(opening(r), now))
  if r.party then stamped = stamped .. ' ' .. tokens_of(r) end
  if client == caller then
    pushes[#pushes + 1] = format('%s %d %d %s', r.id, r.serial, news, stamped)
    return true
  end
  if r.listens == '-' then return true end
  local channel = STATE .. ':' .. client
  local present = r.listens == 'b' or redis.pcall('PUBSUB', sharded and 'SHARDNUMSUB' or 'NUMSUB', channel)[2] ~= 0
  redis.pcall(sharded and 'SPUBLISH' or 'PUBLISH', channel,
    format('%s %d %d %s', r.id, r.serial, present and news or 0, stamped))
  return present
end

-- A waiter's grant keeps its place's deadline, so that dead waiters lapse together.
local function grant(name, r)
  r.token, r.since = math.max(token + 1, token_floor), micros
  token = r.token + tokens_of(r) - 1
  if r.mode ~= 'g' then add(name, r) end
end

-- Serves the head of the queue for as long as it is admitted, and gives the id of the one that is not.
-- `by` is the request that made this call. If it is a waiter, it learns by its answer, not by a push.
local function advance(name, by)
  local asker = by and by.token == 0 and requests[by.id] and by.id
  while name.waiting > 0 do
    if not asker and name.sole ~= '' and name.asks_by <= blocked_until(name) then return end
    local id = members(name, 'Q', '1')[1]
    if not id then
      name.waiting, name.changed = 0, true
      return
    end
    local r = request(id)
    budget = budget - 1
    if budget < 0 then
      -- Whoever asks next goes on from here. The latest to come is the likeliest to be alive.
      local last = call('ZREVRANGEBYLEX', INDEX, '(' .. name.at .. 'R', '[' .. name.at .. 'Q', 'LIMIT', '0', '1')[1]
      name.unfinished = true
      if not asker then tell(request(string.sub(last, #name.at + 18)), 0) end
      return
    elseif r.deadline < now then
      remove(name, r)
    elseif (r.era or era) ~= era or (r.mode == 'g' and not name.countdown) then
      -- A place from before a loss may long have been given up. If not, its ticket gets it back.
      remove(name, r)
      tell(r, 0)
    elseif admits(name, r) then
      remove(name, r)
      if id == asker or tell(r, math.max(token + 1, token_floor)) then grant(name, r) end
    elseif by and r.mode ~= 'g' and opening(r) > now and opening(by) <= now then
      -- Its longer grace must not hold up others. Its next heartbeat brings it back.
      remove(name, r)
    elseif id == asker or r.asks_at <= blocked_until(name, r) + 25 then
      return id
    elseif tell(r, 0) then
      -- It would have slept through the holder's expiry.
      r.asks_at, unsaved[id] = now, true
    else
      remove(name, r)
    end
  end
end

--@include commit
