-- Runs commands if a lease is held. A repeat of the last batch gets the stored results instead.
-- KEYS: the slot's own, a key for large results, the lease's lock keys, then the commands' keys where they are declared
-- ARGV: the caller, whose serial numbers the batch (0: repeat freely); "id id ..."; the lease's era;
--       then per command its length and its words
-- Reply: nil if the lease is not held, else {the position of a command that failed or 0, results, 1 if they are
--        large}, or {} for a repeat whose results are no longer there
--@include clock
--@include era_check
--@include machine

-- Every heartbeat behind a holder unpacks its record, so only small results are kept there.
local LARGE, SMALL_BYTES, LARGE_LASTS = KEYS[4], 1024, '60000'

local r = request(string.match(ARGV[2], '^%S+'))
if r and SERIAL > 0 and r.batch and r.batch >= SERIAL then
  local large = not r.results and call('GET', LARGE)
  return r.batch == SERIAL and r.results or large and cmsgpack.unpack(large) or {}
end
-- A lease that was put back has no memory of what it ran before.
if ARGV[3] ~= era then return nil end

local key = 5
for id in string.gmatch(ARGV[2], '%S+') do
  local name = open(KEYS[key])
  local holder = request(id)
  if not (holder and holder.token > 0 and intact(name)) then
    commit()
    return nil
  end
  key = key + 1
end

local results, failed, at = {}, 0, 4
while at <= #ARGV and failed == 0 do
  local result = redis.pcall(unpack(ARGV, at + 1, at + ARGV[at]))
  if type(result) == 'table' and result.err then failed, result = #results + 1, result.err end
  results[#results + 1] = result
  at = at + ARGV[at] + 1
end
local reply = {failed, results, 0}
if SERIAL > 0 then
  set_deadline(open(KEYS[5]), r, r.deadline)
  local packed = cmsgpack.pack({failed, results, 1})
  r.batch, r.results = SERIAL, #packed <= SMALL_BYTES and reply or nil
  if not r.results then
    call('SET', LARGE, packed, 'PX', LARGE_LASTS)
    reply[3] = 1
  end
end
commit()
return reply
