-- Takes all of the names or none, and never queues. Keys, arguments and reply are as for asks in apply.lua.
--@include clock
--@include era_check
--@include machine
--@include asking

local wanted, refusal = {}, nil
for i = 3, #KEYS do
  local r = parse(KEYS[i], ARGV[i - 1], i)
  local name = open(r.key)
  if not request(r.id) then
    advance(name)
    refusal = objection(name, r) or (not enters(name, r) and busy(r, 0))
    if refusal then break end
  end
  wanted[i - 2] = r
end

local reply = {stamp}
for i = 1, #KEYS - 2 do
  local r = wanted[i]
  if refusal then
    reply[i + 1] = refusal
  elseif request(r.id) then
    reply[i + 1] = regrant(open(r.key), request(r.id), r)
  else
    grant(open(r.key), r)
    reply[i + 1] = r.token
  end
end
commit()
return reply
