-- Takes a name from its holders and tells them.
-- KEYS: state, index, lock key
-- ARGV: which holder ("*" for all, else a token or an id), brand
-- Reply: how many were released
--@include clock
--@include era_check
--@include machine

write_even_if_full()
local which, name = ARGV[1], open(KEYS[3])
local holders = members(name, HOLDERS)
if name.sole ~= '' then holders[#holders + 1] = name.sole end

local released = 0
for _, id in ipairs(holders) do
  local r = request(id)
  if which == '*' or which == id or which == format('%d', r.token) then
    remove(name, r)
    released = released + 1
    -- A holder does not record how it listens.
    redis.pcall('PUBLISH', channel(r), message(r, FORCED))
    redis.pcall('SPUBLISH', channel(r), message(r, FORCED))
  end
end
if which == '*' and (name.foreign or name.countdown) then
  if name.countdown then end_countdown(name) end
  name.mirrored, name.foreign, name.remirror = name.mirrored or name.foreign, false, true
  released = released + 1
end
advance(name)
commit()
return released
