-- Which server a proxy sends a key to, and which keys a command has.
-- KEYS: any one key
-- ARGV: a command's words, or none
-- Reply: the server's signature, or the command's keys
if ARGV[1] then
  local keys = redis.pcall('COMMAND', 'GETKEYS', unpack(ARGV))
  -- A command with no keys is an error here too. A malformed one will show when it is run.
  return keys.err and string.find(string.lower(keys.err), 'arg') and {} or keys
end
--@include clock
--@include server
return signature
