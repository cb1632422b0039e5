-- Builds the index again from the state record, a page at a time, after it alone was evicted or deleted.
-- Until its empty member is back, era_check.lua lets no other script use it.
-- KEYS: the slot's own
-- ARGV: the caller; id_prefix
-- Reply: 1 once it is whole
--@include clock
local era = call('HGET', STATE, '#era')
--@include records

local marks = call('ZRANGEBYLEX', INDEX, '-', '($')
if marks[1] == '' then return 1 end
-- The cursor is kept in the index itself, so that the two are lost together.
local page = call('HSCAN', STATE, marks[1] and string.sub(marks[1], 2) or '0', 'MATCH', 'r*', 'COUNT', '4000')
call('HDEL', STATE, '') -- lets the writes below through on a full server
for i = 1, #page[2], 2 do
  local r = request(string.sub(page[2][i], 2))
  index(load_name(r.key), r, true)
end
call('ZADD', INDEX, '0', page[1] == '0' and '' or '#' .. page[1])
if marks[1] then call('ZREM', INDEX, marks[1]) end
return page[1] == '0' and 1 or 0
