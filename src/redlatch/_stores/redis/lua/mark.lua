-- Notes in a Cluster node's record that a slot has records.
-- KEYS: the node's record
-- ARGV: the slot
-- Reply: something that changes when the node's record has been lost, and such notes with it
redis.call('HDEL', KEYS[1], '') -- lets the write through on a full server
redis.call('HSET', KEYS[1], ARGV[1], '')
local dates = redis.call('HMGET', KEYS[1], '#since', '#since, without INFO')
return (dates[1] or '') .. (dates[2] or '')
