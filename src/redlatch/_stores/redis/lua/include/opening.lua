-- When a request may be granted: its own grace after the last loss. Releases that stored no grace share '#opens'.
local function opening(r)
  if not r.grace then return call('HGET', STATE, '#opens') + 0 end
  return r.grace == 0 and 0 or (r.trait == 'd' and lost or changed) + r.grace
end

-- How long that is from now, or -1 for never.
local function pause_for(r)
  return opening(r) == math.huge and -1 or math.max(opening(r) - now, 0)
end
