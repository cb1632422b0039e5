-- Since when a Cluster's node has lost nothing. A script sees one slot, so clients carry this to the node's others.
-- KEYS: the node's record and its canary; or none, to ask without a record
-- ARGV: a slot; a signature that is being dated, or ""; that date, or -1 for now
-- Reply: see NodeLook in nodes.py
--@include clock
--@include server
--@include canary
local RECORD, RECORD_CANARY = KEYS[1], KEYS[2]
-- Users who can read INFO and users who cannot see different signatures.
local label = sighted and '#since' or '#since, without INFO'

local since, used = UNDATED, false
if RECORD then
  local stored = call('HMGET', RECORD, label, ARGV[1])
  local dated, date, planted
  if stored[1] then dated, date, planted = cmsgpack.unpack(stored[1]) end
  used = stored[2]
  local in_place = call('HLEN', RECORD_CANARY) > 0 and not reloaded(RECORD_CANARY, planted)
  if dated == signature and date <= now and in_place then
    since = date
  elseif ARGV[2] == signature then
    since = (ARGV[3] + 0 == UNDATED or started == UNDATED) and now or ARGV[3] + 0
    call('HDEL', RECORD, label) -- lets the writes below through on a full server
    if not in_place then call('HDEL', RECORD, '#since', '#since, without INFO') end
    call('HSET', RECORD, label, cmsgpack.pack(signature, since, plant(RECORD_CANARY)))
  end
end

-- Before Redis 7 the statistics do not tell one CLUSTER command from another.
local imports = calls('cluster|slots') == 0
  or calls('cluster|setslot') + calls('cluster|syncslots') + calls('cluster|migration') > 0
return {signature, now, since, started, used and 1 or 0, imports and 1 or 0}
