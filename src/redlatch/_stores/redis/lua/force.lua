-- Takes a name from its holders and tells them. One call finds out who they are and another removes just those,
-- so that a call which arrives twice cannot remove their successors.
-- KEYS: the slot's own, then the lock key
-- ARGV: the caller; id_prefix; "find" and which holder ("*" for all, else a token or an id), or "remove" and what was found
-- Reply: what was found
--@include clock
--@include era_check
--@include machine

local FORCED = -1
local name = open(KEYS[4])
local countdown = name.countdown and 'countdown ' .. name.countdown.born
-- Only a string can be another library's lock. Anything else on the key is someone's data.
local foreign = name.foreign and type(name.value) == 'string' and 'value ' .. redis.sha1hex(name.value)

local found = {}
if ARGV[3] == 'find' then
  local which, holders = ARGV[4], members(name, 'H')
  if name.sole ~= '' then holders[#holders + 1] = name.sole end
  for _, id in ipairs(holders) do
    if which == '*' or which == id or which == format('%d', request(id).token) then found[#found + 1] = id end
  end
  if which == '*' and (countdown or foreign) then found[#found + 1] = countdown or foreign end
else
  for i = 4, #ARGV do
    local r = request(ARGV[i])
    if ARGV[i] == countdown then
      end_countdown(name)
    elseif ARGV[i] == foreign then
      name.mirrored, name.foreign, name.remirror = true, false, true
    elseif r and r.token > 0 then
      remove(name, r)
      -- A holder does not record how it listens.
      for _, manner in ipairs({'p', 's'}) do
        r.listens = manner
        tell(r, FORCED)
      end
    end
  end
end
advance(name)
commit()
return found
