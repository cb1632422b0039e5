-- Reads, starts or counts a countdown. Its waiters use the ordinary queue.
-- KEYS: the slot's own, then the lock key
-- ARGV: the caller; an id, counted once; "peek", "join" or "count"; count; the run that the caller knows, or "-";
--       ttl; keep. A run is "when it was started/what was left".
-- Reply: {"ok", left, run}, {"clash", kind}, {"differs", count} or {"gone"}
--@include clock
--@include era_check
--@include machine

local id, action, total, ttl, keep = ARGV[2], ARGV[3], ARGV[4] + 0, ARGV[6], ARGV[7]
local born, seen_left = string.match(ARGV[5], '^(%d+)/(%d+)$')
local name = open(KEYS[4])
-- More to go than the caller has seen: counts were lost, and it would never open.
if name.countdown and name.countdown.born == born and name.countdown.left > seen_left + 0 then end_countdown(name) end
advance(name)

local function standing(countdown, left)
  return {'ok', left, format('%s/%d', countdown.born, countdown.left)}
end

local function act()
  local countdown = name.countdown
  if in_use(name) and name.kind ~= 'countdown' then return {'clash', name.kind} end
  if born and not (countdown and countdown.born == born) then return {'gone'} end
  if countdown and countdown.total ~= total then return {'differs', countdown.total} end
  if action == 'peek' then return countdown and standing(countdown, countdown.left) or {'ok', total, '-'} end

  -- A repeated count gets its first answer, or two callers could both take themselves for the last.
  local count = name.at .. 'T' .. id .. ' '
  local counted = call('ZRANGEBYLEX', INDEX, '[' .. count, '(' .. count .. '~')[1]
  if counted then return standing(countdown, string.sub(counted, #count + 1) + 0) end

  -- The first write needs memory, so a full server refuses before anything has changed.
  call('ZADD', INDEX, '0', '')
  if not countdown then
    countdown = {total = total, left = total, born = format('%d', micros), ends = now + keep}
    name.kind, name.countdown = 'countdown', countdown
    sweep()
  end
  if countdown.left > 0 then
    if action == 'count' then
      countdown.left = countdown.left - 1
      call('ZADD', INDEX, '0', count .. format('%d', countdown.left))
    end
    countdown.ends = now + (countdown.left > 0 and ttl or keep)
  end
  name.changed = true
  advance(name)
  return standing(countdown, countdown.left)
end

local reply = act()
commit()
return reply
