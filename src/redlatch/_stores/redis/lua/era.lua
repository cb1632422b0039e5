-- Decides whether a slot's records can be trusted, and starts a new era if not. See docs/safety.md.
-- KEYS: state, index
-- ARGV: grace; a signature of this node; when it was first seen so (0: it never lost anything, -1: just now);
--       "1" if the caller knows that there were records; "1" in a Cluster; the Sentinels' epoch, or ""
-- Reply: {signature, since, the server's identity}; since is -1, and nothing is changed, if a loss needs dating
--@include clock
local FORMAT = 1
local grace, hinted, hinted_since = ARGV[1] + 0, ARGV[2], ARGV[3] + 0
local expected, clustered, epoch = ARGV[4] == '1', ARGV[5] == '1', ARGV[6]

local sections, blind = {}, false
for i, section in ipairs({'server', 'replication', 'memory', 'commandstats'}) do
  local text = redis.pcall('INFO', section)
  blind = blind or type(text) ~= 'string'
  sections[i] = type(text) == 'string' and text or ''
end
local info = table.concat(sections)

local function field(label)
  return string.match(info, '\n' .. label .. ':([^\r]*)') or ''
end

local node, parent = field('run_id'), field('master_replid2')
blind = blind or node == '' or parent == ''
if field('role') == 'slave' then return redis.error_reply('READONLY it is a replica') end
if grace > 0 and blind then
  return redis.error_reply('REFUSED scripts cannot read INFO, so a restart or failover would go unnoticed. '
    .. 'Give this user +info, or accept the risk of a second holder with grace=0')
end
if grace > 0 and field('maxmemory') ~= '0' and string.find(field('maxmemory_policy'), '^allkeys') then
  return redis.error_reply('REFUSED maxmemory-policy is ' .. field('maxmemory_policy') .. ', which can evict '
    .. 'held locks. Set it to noeviction or a volatile-* policy, or accept the risk of a second holder with grace=0')
end

local record = call('HMGET', STATE, '#era', '#opens', '#token', '#node', '#parent', '#since', '#format', '#epoch',
  '#primary', '#dropped')
local era, opens, token = record[1], (record[2] or 0) + 0, (record[3] or 0) + 0
if era and record[7] + 0 > FORMAT then
  return redis.error_reply('REFUSED its locks are stored in format ' .. record[7] .. ': upgrade redlatch')
end

local promoted = string.find(parent, '[1-9a-f]') ~= nil
local flushes = field('cmdstat_flushall') .. field('cmdstat_flushdb') .. field('cmdstat_swapdb')
local signature = redis.sha1hex(node .. parent .. flushes .. epoch)
-- A failback keeps the run id. A first replica changes the replication id, but leaves no parent.
local unbroken = era and (blind or (record[4] == node and (not promoted or record[5] == parent)))
  and (epoch == '' or epoch == (record[8] or epoch))

local since
if unbroken then
  since = record[6] + 0
elseif grace == 0 then
  since = now
elseif hinted == signature then
  since = hinted_since < 0 and now or hinted_since
elseif not promoted and (epoch == '' or epoch == '0') and flushes == ''
  and (field('uptime_in_seconds') - 1) * 1000 >= grace
  and (clustered or not (era or expected)) then
  since = 0
else
  return {signature, -1, node}
end

if since > now then since, opens = now, math.min(opens, now + grace) end

if not unbroken then
  local closed_until = grace > 0 and since > 0 and since + grace or 0
  if era and closed_until <= now then
    -- The slot was moved here, or whatever was lost has lapsed by now: the records stand.
    closed_until = 0
  else
    -- Holders in a slot that has only now moved here were confirmed later than this node's loss.
    local recent = era and call('HLEN', STATE) > 9
    if grace > 0 and (recent or (expected and closed_until <= now)) then closed_until = now + grace end
    if era then call('UNLINK', STATE) end
    call('UNLINK', INDEX)
    era = format('%d', micros)
  end
  opens = math.max(opens, closed_until)
end

-- Above every token of a server whose clock is up to `grace` ahead of this one. Also when the records
-- look unbroken but for the replication id: an hour after a failback, Redis may forget its parent.
local primary = 'master_replid:' .. field('master_replid')
if not unbroken or primary ~= record[9] then token = math.max(token, micros, opens * 1000) end

call('HDEL', STATE, '#blind') -- lets the writes below through on a full server
call('HSET', STATE, '#format', FORMAT, '#era', era, '#opens', format('%d', opens), '#token', format('%d', token),
  '#since', format('%d', since), '#node', blind and record[4] or node, '#parent', blind and record[5] or parent,
  '#primary', primary)
if (clustered or epoch ~= '') and not (unbroken and record[10]) then
  local lost_at = since > 0 and since or now - (field('uptime_in_seconds') - 1) * 1000
  call('HSET', STATE, '#dropped', format('%d', math.min(math.max(lost_at + grace, (record[10] or 0) + 0), now)))
end
if epoch ~= '' then call('HSET', STATE, '#epoch', epoch) end
if blind then call('HSET', STATE, '#blind', '1') end
-- The index never empties, for a key that is deleted while its slot is being moved cannot be used again.
call('ZADD', INDEX, '0', '')
if not clustered then
  -- One long entry makes Redis hash a record for good, where it would search up to 512 entries in a row.
  local long = string.rep(' ', 256)
  call('HSET', STATE, long, '')
  call('HDEL', STATE, long)
  call('ZADD', INDEX, '0', long)
  call('ZREM', INDEX, long)
end
return {signature, since, node ~= '' and node or era}
