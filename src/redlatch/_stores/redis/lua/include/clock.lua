-- Every script declares the slot's two records first; see docs/storage.md.
local STATE, INDEX = KEYS[1], KEYS[2]
local call, format = redis.call, string.format

local time = call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)
