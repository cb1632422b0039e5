-- Judges whether a slot's records can be trusted, and starts a new era if not. See docs/safety.md.
-- A loss takes two calls: one gives the verdict, and the next brings it back with a date.
-- KEYS: the slot's own
-- ARGV: the caller; "1" to write nothing; its grace; the Sentinels' epoch, or ""; "1" in a Cluster;
--       the verdict, the server's signature and the era that are being dated; that date, or -1 for now;
--       when that date was found; "signature:since" for each of a Cluster's primaries
-- Reply: see Look in eras.py
--@include clock
--@include caller
--@include server
--@include canary
local FORMAT, DEFAULT_GRACE = 1, 10000
local only_looks, grace, epoch, clustered = ARGV[2] == '1', ARGV[3] + 0, ARGV[4], ARGV[5] == '1'
local dating, dated_signature, dated_era, primaries = ARGV[6], ARGV[7], ARGV[8], ARGV[11]
-- More may have been lost since an old date was found.
local date = now - ARGV[10] > 1000 and UNDATED or ARGV[9] + 0

local stored = call('HMGET', STATE, '#format', '#era', '#token', '#checked', '#dropped',
  '#node', '#parent', '#primary', '#epoch', '#since', '#opens')
local era, token = stored[2], (stored[3] or 0) + 0
if era and stored[1] + 0 > FORMAT then
  return redis.error_reply('REFUSED its locks are stored in format ' .. stored[1] .. ': upgrade redlatch')
end
if epoch ~= '' and epoch ~= '0' then started = UNDATED end

-- What was so when the records were last checked: by this script, or else by an earlier release's.
local checked, was = {}, {}
if stored[4] then checked = {cmsgpack.unpack(stored[4])} end
local ours = era and checked[1] == era
if ours then
  was = cmsgpack.unpack(checked[9])
  was.lost, was.changed, was.section, was.identity, was.address, was.planted =
    checked[2], checked[3], checked[5], checked[6], checked[7], checked[8]
elseif era then
  was = {process = unless_zero(stored[6]), parent = unless_zero(stored[7]), epoch = stored[9],
    history = unless_zero(string.match(stored[8] or '', ':(.*)'))}
end

-- A failback keeps the run id. A first replica changes the replication id, but leaves no parent.
local function same_server()
  if epoch ~= '' and epoch ~= (was.epoch or epoch) then return false end
  if server.process and was.process then
    return server.process == was.process and (server.history == was.history
      or (shows_promotions and (not server.parent or server.parent == was.parent)))
  end
  if server.history and was.history then return server.history == was.history end
  return server.address == (was.address or false) and not server.parent
end

-- One swap leaves no records here, and a second may bring the old ones back.
local function swapped_back()
  return calls('swapdb') >= (was.swaps or math.huge) + 2
end

local verdict = 'unbroken'
if not era then
  verdict = 'missing'
elseif known_era == era and known_token + 0 > token then
  verdict = 'rolled back'
elseif not same_server() then
  -- A slot that has come from a node which is still a primary, without a break, has lost nothing.
  local source_since = was.signature and was.signature ~= signature and string.match(primaries, was.signature .. ':(%d+)')
  verdict = source_since and source_since + 0 <= math.max(was.changed, token / 1000) and 'unbroken' or 'changed'
  was.planted = nil
  -- Records that were in use after this process had started were brought here later.
  if token > started * 1000 then started = UNDATED end
elseif reloaded(CANARY, was.planted) or swapped_back() then
  verdict = 'reloaded'
elseif not ours then
  verdict = 'adopted'
  local began, since = math.floor(era / 1000), stored[10] + 0
  started = stored[11] + 0 > began and began or since > 0 and since or started ~= UNDATED and started or began
end
if verdict == 'unbroken' and dating == 'misdated' and dated_era == era then verdict = 'misdated' end

-- A snapshot that is loaded in place does not reach the replicas. Later writes on top of their newer records would
-- leave those at odds with each other, so they get all of ours. The index is then built again.
local function write_anew()
  local fields, cursor = {}, '0'
  repeat
    local page = call('HSCAN', STATE, cursor, 'COUNT', '4000')
    for _, word in ipairs(page[2]) do fields[#fields + 1] = word end
    cursor = page[1]
  until cursor == '0'
  call('UNLINK', STATE, INDEX)
  for i = 1, #fields, 1000 do call('HSET', STATE, unpack(fields, i, math.min(i + 999, #fields))) end
end

local settles = verdict == 'unbroken' or (verdict == dating and signature == dated_signature)
if settles and not only_looks then
  call('HDEL', STATE, '#blind') -- lets the writes below through on a full server
  if verdict == 'missing' then call('UNLINK', STATE, INDEX) end
  if (verdict == 'reloaded' or verdict == 'rolled back') and server.process and field('connected_slaves') ~= '0' then
    write_anew()
  end

  if verdict ~= 'unbroken' then
    if date == UNDATED or (started == UNDATED and not clustered) then date = now end
    was.cause, was.changed = verdict, math.max(date, was.changed or 0)
    if verdict ~= 'changed' and verdict ~= 'reloaded' then was.lost = was.changed end
    was.lost = was.lost or math.min(math.floor(era / 1000), date)
  end
  if verdict ~= 'unbroken' and verdict ~= 'adopted' then
    era, token = format('%d', micros), math.max(token, known_token + 0, micros)
    was = {cause = was.cause, lost = was.lost, changed = was.changed}
    -- For workers of the first release. Finding no '#primary', and a '#since' that is yet to come,
    -- each runs its own era script, which cuts '#opens' down to its own grace.
    local opens = format('%d', math.min(was.changed, now) + math.max(grace, DEFAULT_GRACE))
    call('HDEL', STATE, '#primary')
    call('HSET', STATE, '#format', FORMAT, '#era', era, '#token', format('%d', token), '#opens', opens, '#since', opens)
  end
  -- A clock that has stepped back would make a grace period last that much longer.
  was.lost, was.changed = math.min(was.lost, now), math.min(was.changed, now)
  if clustered or epoch ~= '' then
    call('HSET', STATE, '#dropped', format('%d', math.min(math.max((stored[5] or 0) + 0, was.changed), now)))
  end

  -- A user who cannot read INFO leaves alone what others have found there.
  if sighted or not was.section then
    was.process, was.history, was.parent = server.process, server.history, server.parent
    was.signature, was.swaps = signature, calls('swapdb')
    was.section = server.history and 'replication' or server.process and 'server'
    was.identity = server.history and 'master_replid:' .. server.history or server.process and 'run_id:' .. server.process
    call('HSET', STATE, '#node', field('run_id') or '', '#parent', field('master_replid2') or '')
  end
  if epoch ~= '' then
    was.epoch = epoch
    call('HSET', STATE, '#epoch', epoch)
  end

  -- The index never empties, for a key that is deleted while its slot is being moved cannot be used again.
  if verdict == 'missing' then call('ZADD', INDEX, '0', '') end
  if not clustered then
    -- One long entry makes Redis hash a record for good, where it would search up to 512 entries in a row.
    local long = string.rep(' ', 256)
    call('ZADD', INDEX, '0', long)
    call('ZREM', INDEX, long)
  end
  local idle_size = 1
  for _, value in ipairs(call('HMGET', STATE, '#format', '#era', '#token', '#dropped', '#node', '#parent', '#primary',
    '#epoch', '#since', '#opens')) do
    if value then idle_size = idle_size + 1 end
  end
  call('HSET', STATE, '#checked', cmsgpack.pack(era, was.lost, was.changed, idle_size, was.section, was.identity,
    server.address, plant(CANARY) or was.planted or false, cmsgpack.pack({process = was.process, history = was.history,
      parent = was.parent, epoch = was.epoch, signature = was.signature, swaps = was.swaps, cause = was.cause})))
  verdict = 'unbroken'
end

return {verdict, signature, now, era or '0', was.cause or verdict, was.lost or now, was.changed or now, started,
  call('ZRANGEBYLEX', INDEX, '-', '[')[1] and 1 or 0, sighted or server.address or ''}
