-- Takes all of the names or none, and never queues. Keys, arguments and reply are as for asks in apply.lua.
--@include clock
--@include era_check
--@include machine
--@include asking

local wanted, refusal = {}, nil
for i = 4, #KEYS do
  local r = parse(KEYS[i], ARGV[i - 2], i)
  local name = open(r.key, r.id)
  r.earlier = granted_before(name, r)
  if not r.earlier then
    advance(name, r)
    refusal = objection(name, r) or (not enters(name, r) and busy(name, r, 0))
    if refusal then break end
  end
  wanted[i - 3] = r
end

local reply = {era}
for i = 1, #KEYS - 3 do
  local r = wanted[i]
  if not (refusal or r.earlier) then grant(open(r.key), r) end
  reply[i + 1] = refusal or r.earlier or r.token
end
commit()
if not refusal then reply[1] = stamp(opening(wanted[1])) end
return reply
