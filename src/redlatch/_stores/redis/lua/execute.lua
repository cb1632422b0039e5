-- Runs commands if a lease is held. A repeat of the last batch gets the stored results instead.
-- KEYS: state, index, the lease's lock keys, then the commands' keys where they must be declared
-- ARGV: batch number (0: repeat freely), "id id ...", then per command its length and its words
-- Reply: nil if the lease is not held, else {the position of a command that failed or 0, results}
--@include clock
--@include era_check
--@include machine

local batch, first = ARGV[1] + 0, string.match(ARGV[2], '^%S+')
local r = request(first)
if r and batch > 0 and r.batch and r.batch >= batch then return r.results end

local key = 3
for id in string.gmatch(ARGV[2], '%S+') do
  local name = open(KEYS[key])
  local holder = request(id)
  if not (holder and holder.token > 0 and intact(name)) then
    commit()
    return nil
  end
  key = key + 1
end

local results, failed, at = {}, 0, 3
while at <= #ARGV and failed == 0 do
  local result = redis.pcall(unpack(ARGV, at + 1, at + ARGV[at]))
  if type(result) == 'table' and result.err then failed, result = #results + 1, result.err end
  results[#results + 1] = result
  at = at + ARGV[at] + 1
end
if batch > 0 then
  r.batch, r.results = batch, {failed, results}
  set_deadline(open(KEYS[3]), r, r.deadline)
end
commit()
return {failed, results}
