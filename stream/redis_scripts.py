"""The steps that Redis must take atomically.

A script that fails half way is not undone. So each starts with `#!lua`, which has a read-only server
refuse it before it begins. Those that work off the queue, or lead to a trim, may run on a full server
(`allow-oom`): refusing them would keep it full for good.
"""

_APPEND = """
local function append(tail, features, hash, data)
    local previous = redis.call('HGET', tail, 'chain') or ''
    local chain = redis.sha1hex(previous .. hash)
    local number = string.format('%d', (redis.call('HGET', tail, 'number') or 0) + 1)
    redis.call('XADD', features, number .. '-0', 'previous', previous, 'chain', chain, 'data', data)
    redis.call('HSET', tail, 'chain', chain, 'number', number)
end
"""

# ARGV: group, generation, first generation, dead letters to keep, block hash, block, entries in it, then
# counted lists of positions, originals' keys and values, and each dead letter's fields.
COMMIT = f"""#!lua flags=allow-oom
{_APPEND}
local samples, tail, features, originals, dead, pause = unpack(KEYS)
local at = 8
local function take_list()
    local items = {{}}
    for i = 1, tonumber(ARGV[at]) do items[i] = ARGV[at + i] end
    at = at + #items + 1
    return items
end

if (redis.call('HGET', tail, 'generation') or ARGV[3]) ~= ARGV[2] or redis.call('EXISTS', pause) == 1 then
    return 0
end
local positions = take_list()
for _, position in ipairs(positions) do
    local pending = redis.pcall('XPENDING', samples, ARGV[1], position, position, 1)
    if #pending == 0 then return 0 end
end

if ARGV[6] ~= '' then append(tail, features, ARGV[5], ARGV[6]) end
redis.call('HINCRBY', tail, 'embedded', ARGV[7])
local kept = take_list()
for i = 1, #kept, 2 do redis.call('HSET', originals, kept[i], kept[i + 1]) end
while at <= #ARGV do
    redis.call('XADD', dead, 'MAXLEN', ARGV[4], '*', unpack(take_list()))
    redis.call('HINCRBY', tail, 'dead', 1)
end
for _, position in ipairs(positions) do
    redis.call('XACK', samples, ARGV[1], position)
    redis.call('XDEL', samples, position)
end
return 1
"""

PROMOTE = f"""#!lua
{_APPEND}
local tail, features = unpack(KEYS)
local chain, generation, hash, data = unpack(ARGV)
if (redis.call('HGET', tail, 'chain') or '') ~= chain then return 0 end
append(tail, features, hash, data)
redis.call('HSET', tail, 'generation', generation)
return 1
"""

TAIL = """#!lua flags=no-writes
local tail, samples = unpack(KEYS)
local reply = redis.call('HMGET', tail, 'generation', 'number', 'chain', 'dead', 'embedded')
local oldest = redis.call('XRANGE', samples, '-', '+', 'COUNT', 1)[1]
reply[6], reply[7] = redis.call('XLEN', samples), oldest and oldest[1] or false
return reply
"""

OPEN_QUEUE = """#!lua flags=allow-oom
local reply = redis.pcall('XGROUP', 'CREATE', KEYS[1], ARGV[1], '0', 'MKSTREAM')
if reply.err and not string.find(reply.err, 'BUSYGROUP') then return reply end
"""

PUT = """#!lua flags=allow-oom
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
"""

SWAP = """#!lua flags=allow-oom
local key, existed, old, new = unpack(ARGV)
if redis.call('HGET', KEYS[1], key) ~= (existed == '1' and old) then return 0 end
redis.call('HSET', KEYS[1], key, new)
return 1
"""

ACQUIRE = """#!lua flags=allow-oom
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""

RELEASE = """#!lua flags=allow-oom
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
"""

# Restarted workers have new names, and Redis never drops a consumer by itself.
DROP_IDLE_CONSUMERS = """#!lua flags=allow-oom
for _, reply in ipairs(redis.call('XINFO', 'CONSUMERS', KEYS[1], ARGV[1])) do
    local consumer = {}
    for i = 1, #reply, 2 do consumer[reply[i]] = reply[i + 1] end
    if consumer.pending == 0 and consumer.idle > tonumber(ARGV[2]) then
        redis.call('XGROUP', 'DELCONSUMER', KEYS[1], ARGV[1], consumer.name)
    end
end
"""
