-- What the two ways to ask share. An answer is a token, or {verdict, ...}.
local BUSY, CLASH, GONE = 0, 1, 2
local SERIAL = ARGV[1] + 0

local function parse(key, text, step)
  local id, mode, weight, limit, ttl, beat, listens, ticket, under =
    string.match(text, '^(%S+) (%S) (%d+) (%d+) (%d+) (%d+) (%S) (%d+) (%S+)$')
  if not id then return nil end
  -- A microsecond apart, so that the newcomers of one call keep their order.
  return {id = id, key = key, mode = mode, weight = weight + 0, limit = limit + 0, token = 0,
    deadline = now + ttl, serial = SERIAL, since = ticket == '0' and micros + step - 3 or ticket + 0,
    new = ticket == '0', listens = listens, asks_at = 0, beat = beat + 0, under = under}
end

local function objection(name, r)
  if in_use(name) and name.kind ~= kind_of(r) then return {CLASH, name.kind} end
  if r.mode == 'g' and not (name.countdown and name.countdown.born == r.under) then return {GONE} end
end

-- A writer's own read passes the queue, which is waiting for that writer.
local function enters(name, r)
  return admits(name, r) and (name.waiting == 0 or name.sole == r.under)
end

local function busy(r, retry)
  return {BUSY, retry, r.since, r.mode ~= 'g' and math.max(opens - now, 0) or 0}
end

-- A repeated request finds its own grant.
local function regrant(name, holder, r)
  if holder.serial <= SERIAL then
    holder.serial = SERIAL
    set_deadline(name, holder, r.deadline)
  end
  return holder.token
end
