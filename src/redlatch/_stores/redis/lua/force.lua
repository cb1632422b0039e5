-- Takes a name from its holders and tells them.
-- KEYS: state, index, lock key
-- ARGV: which holder ("*" for all, else a token or an id), brand
-- Reply: how many were released
--@include clock
--@include era_check
--@include machine

local FORCED = -1
local which, name = ARGV[1], open(KEYS[3])
local holders = members(name, 'H')
if name.sole ~= '' then holders[#holders + 1] = name.sole end

local released = 0
for _, id in ipairs(holders) do
  local r = request(id)
  if which == '*' or which == id or which == format('%d', r.token) then
    remove(name, r)
    released = released + 1
    -- A holder does not record how it listens.
    for _, manner in ipairs({'p', 's'}) do
      r.listens = manner
      tell(r, FORCED)
    end
  end
end
if which == '*' and name.countdown then
  end_countdown(name)
  released = released + 1
-- Only a string can be another library's lock. Anything else on the key is someone's data.
elseif which == '*' and name.foreign and type(redis.pcall('GET', name.key)) == 'string' then
  name.mirrored, name.foreign, name.remirror = true, false, true
  released = released + 1
end
advance(name)
commit()
return released
