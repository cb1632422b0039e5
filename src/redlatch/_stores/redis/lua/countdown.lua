-- Reads, starts or counts a countdown. Its waiters use the ordinary queue.
-- KEYS: state, index, lock key
-- ARGV: "peek", "join" or "count"; an id, counted once; count; the run that the caller knows, or "-"; ttl; keep
-- Reply: {"ok", left, run}, {"clash", kind}, {"differs", count} or {"gone"}
--@include clock
--@include era_check
--@include machine

local action, id, total, run, ttl, keep = ARGV[1], ARGV[2], ARGV[3] + 0, ARGV[4], ARGV[5], ARGV[6]
local name = open(KEYS[3])
advance(name)

local function act()
  local countdown = name.countdown
  if in_use(name) and name.kind ~= 'countdown' then return {'clash', name.kind} end
  if run ~= '-' and not (countdown and countdown.born == run) then return {'gone'} end
  if countdown and countdown.total ~= total then return {'differs', countdown.total} end
  if action == 'peek' then return {'ok', countdown and countdown.left or total, countdown and countdown.born or '-'} end

  -- The first write needs memory, so a full server refuses before anything has changed.
  call('ZADD', INDEX, '0', '')
  if not countdown then
    countdown = {total = total, left = total, born = format('%d', micros), ends = now + keep}
    name.kind, name.countdown = 'countdown', countdown
    sweep()
  end
  if countdown.left > 0 then
    if action == 'count' then
      countdown.left = countdown.left - call('ZADD', INDEX, '0', name.at .. 'T' .. id)
    end
    countdown.ends = now + (countdown.left > 0 and ttl or keep)
  end
  name.changed = true
  advance(name)
  return {'ok', countdown.left, countdown.born}
end

local reply = act()
commit()
return reply
