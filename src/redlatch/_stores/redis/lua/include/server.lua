-- What this server tells a script about itself. Any part of INFO may be missing, and so may all of it.
local sections = {}
for i, section in ipairs({'server', 'replication', 'stats', 'commandstats'}) do
  local text = redis.pcall('INFO', section)
  sections[i] = type(text) == 'string' and text or ''
end
local info = table.concat(sections)

-- A plain search is many times quicker than a pattern.
local function field(label)
  local _, last = string.find(info, '\n' .. label .. ':', 1, true)
  return last and string.match(info, '^[^\r]*', last + 1) or false
end

local function unless_zero(id)
  return id and string.find(id, '[^0]') ~= nil and id
end

local function calls(command)
  return (string.match(field('cmdstat_' .. command) or '', '^calls=(%d+)') or 0) + 0
end

if field('role') == 'slave' then return redis.error_reply('READONLY it is a replica') end

-- `parent` is there after a promotion. The address of a function differs with each start of the stock engine, if
-- it is long enough to be random. Other engines lack the debugger, and may run an interpreter for each thread.
local server = {process = unless_zero(field('run_id')), history = unless_zero(field('master_replid')),
  parent = unless_zero(field('master_replid2')),
  address = redis.breakpoint ~= nil and #tostring(redis.call) >= #'function: 0x123456789' and tostring(redis.call)}
local shows_promotions = server.process and server.history and field('master_replid2')
local sighted = server.process or server.history
local signature = redis.sha1hex(shows_promotions and server.process .. (server.parent or '')
  or sighted and (server.process or '') .. (server.history or '') or server.address or '')

-- If nothing since its start can have taken records away, bar deleting them, this is no earlier than that start.
local UNDATED = -1
local disturbances = calls('flushall') + calls('flushdb') + calls('swapdb') + calls('restore') + calls('debug')
  + calls('script|flush') + (field('evicted_scripts') or 0)
local started = UNDATED
if shows_promotions and not server.parent and field('uptime_in_seconds') and string.find(info, '\ncmdstat_', 1, true)
  and disturbances == 0 then
  started = math.min((time[1] - field('uptime_in_seconds') + 1) * 1000, now)
end
