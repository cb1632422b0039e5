-- What the two ways to ask share. An answer is a token, "token how many are reserved", or {verdict, ...}.
local BUSY, CLASH, GONE, AGAIN = 0, 1, 2, 3

local function parse(key, text, step)
  local id, mode, weight, limit, ttl, grace, trait, party, beat, listens, ticket, under =
    string.match(text, '^(%S+) (%S) (%d+) (%d+) (%d+) (%d+) (%S) (%S+) (%d+) (%S) (%d+) (%S+)$')
  if not id then return nil end
  -- A microsecond apart, so that the newcomers of one call keep their order.
  return {id = id, key = key, mode = mode, weight = weight + 0, limit = limit + 0, token = 0,
    deadline = now + ttl, serial = SERIAL, since = ticket == '0' and micros + step - 4 or ticket + 0,
    new = ticket == '0', listens = listens, asks_at = 0, beat = beat + 0, under = under,
    trait = trait, grace = grace + 0, era = era, window = math.min(ttl, grace), client_time = client_now,
    party = party ~= '-' and party or nil}
end

local function grant_of(r)
  return r.party and format('%d %d', r.token, tokens_of(r)) or r.token
end

local function objection(name, r)
  if in_use(name) and name.kind ~= kind_of(r) then return {CLASH, name.kind} end
  if r.mode == 'g' and not (name.countdown and name.countdown.born == string.match(r.under, '^%d*')) then
    return {GONE}
  end
end

-- A writer's own read passes the queue, which is waiting for that writer.
local function enters(name, r)
  return admits(name, r) and (name.waiting == 0 or name.sole == r.under)
end

local function busy(name, r, retry)
  return name.unfinished and {AGAIN, r.since} or {BUSY, retry, r.since, r.mode ~= 'g' and pause_for(r) or 0}
end

-- A repeated request finds its own grant, unless that is from before a loss: a rival may have come since.
local function granted_before(name, r)
  local holder = request(r.id)
  if not holder or holder.token == 0 then return nil end
  if holder.serial > SERIAL then return grant_of(holder) end
  if holder.serial < SERIAL and (holder.era or era) ~= era and r.grace > 0 and r.trait ~= 'd' then
    return remove(name, holder)
  end
  holder.serial, holder.era, holder.client_time = SERIAL, era, client_now
  holder.trait, holder.grace, holder.window = r.trait, r.grace, r.window
  set_deadline(name, holder, r.deadline)
  return grant_of(holder)
end
