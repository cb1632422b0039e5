-- Refuses unless this server has been the primary, without a break, since era.lua last looked.
-- A restart and a promotion both change the replication id.
local meta = call('HMGET', STATE, '#primary', '#era', '#opens', '#token', '#blind')
local replication = redis.pcall('INFO', 'replication')
local blind = type(replication) ~= 'string'
local known
if blind then
  known = meta[5]
else
  known = meta[1] and string.find(replication, meta[1], 1, true)
    and string.find(replication, 'role:master', 1, true)
end
if not known then return redis.error_reply('NEWERA the state may have been lost') end

local era, opens, token = meta[2], meta[3] + 0, meta[4] + 0
-- A restart cannot be seen without INFO, so there the counter keeps up with the clock.
if blind and token < micros then token = micros end
local first_token, SWEEP_EVERY = token, 128
