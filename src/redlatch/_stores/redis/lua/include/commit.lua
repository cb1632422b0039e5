-- The machine's last step: writing what has changed.

-- Drops what dead clients left on names that nobody asks for again. It walks on for as long as it finds some.
local function sweep()
  local first = call('HGET', STATE, '#sweep') or '0'
  local cursor, count = first, 32
  repeat
    local page, found = call('HSCAN', STATE, cursor, 'MATCH', '[rn]*', 'COUNT', count), 0
    for i = 1, #page[2], 2 do
      local tag, rest = string.sub(page[2][i], 1, 1), string.sub(page[2][i], 2)
      local r = tag == 'r' and request(rest)
      local name = tag == 'n' and load_name(rest)
      if r and r.deadline < now and benefit_of_doubt(r) <= 0 then
        expire(load_name(r.key), r)
        found = found + 1
      elseif name and name.countdown and name.countdown.ends < now then
        end_countdown(name)
        found = found + 1
      end
    end
    cursor, count, budget = page[1], 512, budget - count / 2
  until cursor == '0' or found == 0 or budget < 0
  return cursor ~= first and cursor
end

-- Deletions come first: a full server refuses only a script's first write, and only if that needs memory.
-- A lock key is written once and last: in a slot that is being moved, a deleted key is out of reach.
local function commit()
  local swept_to = token - token % SWEEP_EVERY > first_token and sweep()
  local gone, saved = {}, {}
  if token ~= first_token then saved = {'#token', format('%d', token)} end
  if swept_to then saved[3], saved[4] = '#sweep', swept_to end
  for id in pairs(unsaved) do
    local r, n = requests[id], #saved
    if r then
      saved[n + 1], saved[n + 2] = 'r' .. id, cmsgpack.pack(r.key, r.mode, r.weight, r.limit, r.token, r.deadline,
        r.serial, r.since, r.listens, r.asks_at, r.batch, r.results, r.trait, r.grace, r.era, r.window, r.client_time,
        r.party)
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
        call('SET', key, name.sole ~= '' and name.sole or ID_PREFIX .. 'shared', 'PX', format('%d', math.max(deadline - now, 1)))
      elseif name.mirrored then
        call('DEL', key)
      end
    end
  end
end
