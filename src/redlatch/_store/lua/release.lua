-- Gives up grants and places in the queue, and hands the names on.
-- KEYS: state, index, a lock key per request
-- ARGV: serial, then per request its id, or "id keep" to leave the name taken for `keep` more milliseconds
-- Reply: how many of the requests were neither holding nor waiting

-- The usual case: a lone holder and no waiter. It grants nothing, so it needs neither clock nor era.
if #KEYS == 3 and redis.call('HGET', KEYS[1], 'n' .. KEYS[3]) == cmsgpack.pack('lock', ARGV[2], 0, 0)
  and redis.pcall('GET', KEYS[3]) == ARGV[2] then
  redis.call('HDEL', KEYS[1], 'n' .. KEYS[3], 'r' .. ARGV[2])
  redis.call('DEL', KEYS[3])
  return 0
end

--@include clock
--@include era_check
--@include machine

write_even_if_full()
local missing = 0
for i = 3, #KEYS do
  local id, keep = string.match(ARGV[i - 1], '^(%S+) ?(%d*)$')
  local name = open(KEYS[i])
  local r = request(id)
  if not r or (r.token > 0 and not intact(name)) then missing = missing + 1 end
  if r and r.token > 0 and keep ~= '' then
    r.serial = ARGV[1] + 0
    set_deadline(name, r, now + keep)
  elseif r then
    remove(name, r)
  end
  advance(name)
end
commit()
-- During a grace period a valid lease may simply not have been put back yet.
return opens > now and 0 or missing
