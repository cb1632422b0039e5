-- ARGV[1] of a slot's script is what the client knows. Its clock is the time of day when it started, plus a
-- monotonic one, in milliseconds. It last saw `known_token`, in `known_era` (0 for none), which began with a loss
-- at `known_loss` by that clock. Tokens follow the server's clock in steps of `token_step` microseconds.
local SERIAL, client_now, known_token, known_era, known_loss, token_step =
  string.match(ARGV[1], '^(%d+) (%d+) (%d+) (%d+) (%d+) (%d+)$')
SERIAL, client_now = SERIAL + 0, client_now + 0
