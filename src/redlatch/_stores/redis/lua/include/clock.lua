-- Every script declares the slot's own keys first; see docs/storage.md.
local STATE, INDEX, CANARY = KEYS[1], KEYS[2], KEYS[3]
local call, format = redis.call, string.format

local time = call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)
