"""The steps that Redis must take atomically.

A script that fails half way is not undone. So each starts with `#!lua`, which has a read-only server
refuse it before it begins. Those that work off the queue, or lead to a trim, may run on a full server
(`allow-oom`): refusing them would keep it full for good.

A model's scripts all take the keys of PARTS. Their arguments are read in turn, a list as its length and then its items.
"""

from liveforest.records import FIRST_GENERATION

from ..roles import PAUSE

GROUP = "extractors"
STREAMS = ("samples", "features", "feed")
PARTS = ("tail", *STREAMS, "originals", "blobs", "dead", f"lease:{PAUSE}", "waiting", "waiting:order")
OUTDATED = "OUTDATED"
CONSUMER_LIFE_MS = 3_600_000
IN_HAND_MS = 10_000  # An extractor touches the entries that it works on far more often.

_MODEL = f"""
local tail, samples, features, feed, originals, blobs, dead, pause, waiting, waiting_order = unpack(KEYS)
local group, at = '{GROUP}', 0
local function take()
    at = at + 1
    return ARGV[at]
end
local function take_list()
    local items = {{}}
    for i = 1, tonumber(take()) do items[i] = take() end
    return items
end
local function call_with_all(items, ...)  -- in pieces, since Lua's stack is short
    for first = 1, #items, 1000 do
        local command = {{...}}
        for i = first, math.min(#items, first + 999) do command[#command + 1] = items[i] end
        redis.call(unpack(command))
    end
end
local function take_key() return ({{features=features, feed=feed, blobs=blobs, originals=originals}})[take()] end
local function field(name, default) return redis.call('HGET', tail, name) or default end
local function text(number) return string.format('%d', number) end
-- How many entries we have taken off the queue, counted from wherever the tail's counts began.
local function n_removed()
    return field('embedded', 0) + field('dead', 0) + field('placed', 0) + field('unlabelled', 0)
end
local function open_queue()
    if redis.pcall('XGROUP', 'CREATE', samples, group, '0', 'MKSTREAM').ok then
        redis.call('HSET', tail, 'removed_before', text(n_removed()))
    end
end
-- How many entries have ever left the queue, by whatever hand, and the oldest that has not.
local function queue_losses()
    local reply, info = redis.pcall('XINFO', 'STREAM', samples), {{}}
    for i = 1, #reply, 2 do info[reply[i]] = reply[i + 1] end
    if not info['entries-added'] then return nil end
    return info['entries-added'] - info.length, info['first-entry'] and info['first-entry'][1]
end
local function reaches(stream, number, chain)
    local prefix = stream == feed and 'feed_' or ''
    if field(prefix .. 'number', '0') == number then return field(prefix .. 'chain', '') == chain end
    local id = text(number + 1) .. '-0'
    local block = redis.call('XRANGE', stream, id, id)[1]
    return block ~= nil and block[2][2] == chain
end
"""

# Takes the epoch, a list of the block's number and chain, the blobs that must exist, and those with their values.
_FENCE = f"""
local function fence_holds()
    local epoch, block, present, equal = take(), take_list(), take_list(), take_list()
    for _, key in ipairs(present) do
        if redis.call('HEXISTS', blobs, key) == 0 then return false end
    end
    for i = 1, #equal, 2 do
        if redis.call('HGET', blobs, equal[i]) ~= equal[i + 1] then return false end
    end
    return (epoch == '' or field('epoch') == epoch) and (#block == 0 or reaches(features, unpack(block)))
end
if not fence_holds() then return redis.error_reply('{OUTDATED} the fence does not hold') end
"""

_APPEND = """
local function append(hash, data)
    local previous = field('chain', '')
    local chain, number = redis.sha1hex(previous .. hash), text(field('number', 0) + 1)
    redis.call('XADD', features, number .. '-0', 'previous', previous, 'chain', chain, 'data', data)
    redis.call('HSET', tail, 'chain', chain, 'number', number)
end
"""

_LETTERS = """
local function size_of(fields)
    local size = 0
    for _, part in ipairs(fields) do size = size + #part end
    return size
end
local function letter_after(id) return redis.call('XRANGE', dead, '(' .. id, '+', 'COUNT', 1)[1] end
local function dead_bytes()
    -- Counted afresh if the tail has no count, or someone has removed letters by hand.
    if tonumber(field('dead_kept', -1)) == redis.call('XLEN', dead) then return tonumber(field('dead_bytes')) end
    local total, letter = 0, letter_after('0-0')
    while letter do total, letter = total + size_of(letter[2]), letter_after(letter[1]) end
    return total
end
local function note_dead_bytes(total)
    redis.call('HSET', tail, 'dead_bytes', text(total), 'dead_kept', redis.call('XLEN', dead))
end
"""


def _script(*parts: str, flags: str = "allow-oom") -> str:
    return f"#!lua flags={flags}" + _MODEL + "".join(parts)


# Takes the keys of several models, and the blobs to read of each.
SURVEY = f"""#!lua flags=no-writes
local replies = {{}}
for i = 1, #KEYS, 3 do
    local tail, samples, blobs = KEYS[i], KEYS[i + 1], KEYS[i + 2]
    local reply = redis.call('HMGET', tail, 'generation', 'number', 'chain', 'dead', 'embedded', 'epoch', 'deleted')
    local n_queued = redis.pcall('XLEN', samples)
    n_queued = type(n_queued) == 'number' and n_queued or 0
    reply[1], reply[8] = reply[1] or '{FIRST_GENERATION}', n_queued
    reply[9] = n_queued > 0 and redis.call('XRANGE', samples, '-', '+', 'COUNT', 1)[1][1]
    reply[10] = #ARGV > 0 and redis.call('HMGET', blobs, unpack(ARGV)) or {{}}
    reply[11] = redis.call('HMGET', tail, 'feed_number', 'feed_chain', 'unlabelled')
    replies[#replies + 1] = reply
end
return replies
"""

CREATE = _script("""
local epoch, revive = take(), take()
if field('deleted') then
    redis.call('UNLINK', samples)
    if revive == '0' then return end
    redis.call('HDEL', tail, 'deleted')
end
open_queue()
redis.call('HSETNX', tail, 'epoch', epoch)
""")

ERASE = _script("""
redis.call('UNLINK', unpack(KEYS))
redis.call('HSET', tail, 'deleted', 1)
""")

RESET = _script(
    _FENCE,
    """
redis.call('UNLINK', samples, features, feed, originals, blobs, pause, waiting, waiting_order)
redis.call('HDEL', tail, 'generation', 'number', 'chain', 'embedded', 'feed_number', 'feed_chain', 'displaced')
redis.call('HSET', tail, 'epoch', take())
call_with_all(take_list(), 'HSET', blobs)
open_queue()
""",
)

# These three take two more keys: the staged blobs and originals.
STAGE = _script(
    """
local hash, life_s = KEYS[#KEYS - 1 + take()], take()
call_with_all(take_list(), 'HSET', hash)
for i = #KEYS - 1, #KEYS do redis.call('EXPIRE', KEYS[i], life_s) end
""",
    flags="",
)

UNSTAGE = _script("redis.call('UNLINK', KEYS[#KEYS - 1], KEYS[#KEYS])")

INSTALL = _script("""
local staged = {[KEYS[#KEYS - 1]] = blobs, [KEYS[#KEYS]] = originals}
local n_missing, revive = take(), take()
local taken = field('epoch') or redis.call('EXISTS', blobs) == 1 or (field('deleted') and revive == '0')
for source in pairs(staged) do n_missing = n_missing - redis.call('HLEN', source) end
if taken or n_missing ~= 0 then
    for source in pairs(staged) do redis.call('UNLINK', source) end
    return taken and 0 or redis.error_reply('ERR it lost a part of the model before that was complete')
end
if field('deleted') then redis.call('UNLINK', samples) end
redis.call('UNLINK', tail, features, feed, originals)
for source, target in pairs(staged) do
    if redis.call('PERSIST', source) == 1 then redis.call('RENAME', source, target) end
end
redis.call('HSET', tail, unpack(take_list()))
open_queue()
return 1
""")

ADD = _script(
    _FENCE,
    """
local positions, contents = {}, take_list()
while at < #ARGV do positions[#positions + 1] = redis.call('XADD', samples, '*', unpack(take_list())) end
call_with_all(contents, 'HSET', blobs)
return positions
""",
    flags="",
)

NEW_POSITION = _script(
    _FENCE,
    """
local position = redis.call('XADD', samples, '*', 'position', 1)
redis.call('XDEL', samples, position)
redis.call('HINCRBY', tail, 'placed', 1)
return position
""",
)

# Some hosts have no MEMORY USAGE. There the newest few entries stand for all.
QUEUE_BYTES = _script(
    _LETTERS,
    """
local length = redis.call('XLEN', samples)
local usage = length > 0 and redis.pcall('MEMORY', 'USAGE', samples, 'SAMPLES', 20) or 0
if type(usage) == 'number' then return usage end
local newest, total = redis.call('XREVRANGE', samples, '+', '-', 'COUNT', 8), 0
for _, entry in ipairs(newest) do total = total + size_of(entry[2]) end
return total / #newest * length
""",
    flags="no-writes",
)

# One that is trimmed while an extractor has it in hand is still learnt, or becomes a dead letter.
N_TRIMMED = _script(
    f"""
local n_gone, oldest = queue_losses()
if not (n_gone and field('removed_before')) then return 0 end
local n_trimmed = n_gone - n_removed() + field('removed_before')
if n_trimmed > 0 then
    for _, entry in ipairs(redis.pcall('XPENDING', samples, group, '-', oldest and '(' .. oldest or '+', 10000)) do
        if entry[3] < {IN_HAND_MS} then n_trimmed = n_trimmed - 1 end
    end
end
return math.max(0, n_trimmed)
""",
    flags="no-writes",
)

# A producer's XADD makes the stream, but not its group.
JOIN = _script("""
if redis.call('TYPE', samples).ok ~= 'stream' then return 0 end
open_queue()
return 1
""")

# Restarted workers have new names, and Redis never drops a consumer by itself.
DROP_IDLE_CONSUMERS = _script(f"""
for _, reply in ipairs(redis.call('XINFO', 'CONSUMERS', samples, group)) do
    local consumer = {{}}
    for i = 1, #reply, 2 do consumer[reply[i]] = reply[i + 1] end
    if consumer.pending == 0 and consumer.idle > {CONSUMER_LIFE_MS} then
        redis.call('XGROUP', 'DELCONSUMER', samples, group, consumer.name)
    end
end
""")

COMMIT = _script(
    _FENCE,
    _APPEND,
    _LETTERS,
    f"""
local generation, positions = take(), take_list()
if field('generation', '{FIRST_GENERATION}') ~= generation or redis.call('EXISTS', pause) == 1 then return 0 end
local pending = {{}}
for i, position in ipairs(positions) do
    if not pending[position] then
        for _, entry in ipairs(redis.pcall('XPENDING', samples, group, position, '+', #positions - i + 1)) do
            pending[entry[1]] = true
        end
        if not pending[position] then return 0 end
    end
end

if not field('removed_before') then  -- The queue is older than this count, which starts here.
    redis.call('HSET', tail, 'removed_before', text(n_removed() - (queue_losses() or 0)))
end
local hash, block, n_embedded, n_unlabelled = take(), take(), take(), take()
if block ~= '' then append(hash, block) end
redis.call('HINCRBY', tail, 'embedded', n_embedded)
redis.call('HINCRBY', tail, 'unlabelled', n_unlabelled)
call_with_all(take_list(), 'HSET', originals)
local max_letters, max_bytes = tonumber(take()), tonumber(take())
if at < #ARGV then
    local total = dead_bytes()
    while at < #ARGV do
        local fields = take_list()
        redis.call('XADD', dead, '*', unpack(fields))
        redis.call('HINCRBY', tail, 'dead', 1)
        total = total + size_of(fields)
    end
    while redis.call('XLEN', dead) > (total > max_bytes and 1 or max_letters) do
        local oldest = letter_after('0-0')
        redis.call('XDEL', dead, oldest[1])
        total = total - size_of(oldest[2])
    end
    note_dead_bytes(total)
end
call_with_all(positions, 'XACK', samples, group)
call_with_all(positions, 'XDEL', samples)
return 1
""",
)

PROMOTE = _script(
    _FENCE,
    _APPEND,
    """
local chain, generation, hash, block = take(), take(), take(), take()
if field('chain', '') ~= chain then return 0 end
append(hash, block)
redis.call('HSET', tail, 'generation', generation)
return 1
""",
    flags="",
)

# These two serve the log and the feed alike.
REACHES = _script("return reaches(take_key(), take(), take()) and 1 or 0", flags="no-writes")

TRIM = _script(_FENCE, "redis.call('XTRIM', take_key(), 'MINID', take())")

PUBLISH = _script(
    _FENCE,
    """
local previous, chain, data = take(), take(), take()
if field('feed_chain') == chain then return tonumber(field('feed_number')) end
if previous ~= '' and field('feed_chain') ~= previous then return false end
local number = field('feed_number', 0) + 1
if number == 1 then redis.call('UNLINK', feed) end  -- An earlier release may have reset the model, and left this.
pcall(redis.set_repl, redis.REPL_REPLICA)  -- The append-only file is spared it.
redis.call('XADD', feed, text(number) .. '-0', 'previous', previous, 'chain', chain, 'data', data)
redis.call('HSET', tail, 'feed_chain', chain, 'feed_number', text(number))
return number
""",
)

SETTLE = _script(
    _FENCE,
    _LETTERS,
    """
local total, n_settled = dead_bytes(), 0
while at < #ARGV do
    local id, entry = take(), take_list()
    local letter = redis.call('XRANGE', dead, id, id)[1]
    if letter then
        if #entry > 0 then redis.call('XADD', samples, '*', unpack(entry)) end
        redis.call('XDEL', dead, id)
        total, n_settled = total - size_of(letter[2]), n_settled + 1
    end
end
note_dead_bytes(total)
return n_settled
""",
)

# For each id, the hash has a summary ("s") and an image ("i"). A store from before "held" has a count ("b") too.
_WAITING = """
local function size_of(id)
    return #id + redis.call('HSTRLEN', waiting, 's' .. id) + redis.call('HSTRLEN', waiting, 'i' .. id)
end
local held = tonumber(redis.call('HGET', waiting, 'held'))
if not held then
    held = 0
    for _, id in ipairs(redis.call('ZRANGE', waiting_order, 0, -1)) do held = held + size_of(id) end
end
local pile = tonumber(redis.call('HGET', waiting, 'pile')) or 0
local function drop(id)
    if redis.call('ZREM', waiting_order, id) == 0 then return 0 end
    held, pile = held - size_of(id), pile - size_of(id) * redis.call('HDEL', waiting, 'u' .. id)
    redis.call('HDEL', waiting, 's' .. id, 'i' .. id, 'b' .. id)
    return 1
end
local function note_held()
    if held > 0 then
        redis.call('HSET', waiting, 'held', text(held), 'pile', text(pile))
    else
        redis.call('UNLINK', waiting)
    end
end
"""

# All that was added up to the time `passed` is of the pile, so the oldest prediction is sought from there.
KEEP_WAITING = _script(
    _FENCE,
    _WAITING,
    """
local time, life_us, max_bytes = redis.call('TIME'), take() * 1e6, tonumber(take())
local now, is_pile = time[1] * 1e6 + time[2], take() == '1'
local passed = redis.call('HGET', waiting, 'passed') or '0'
local added_at = math.max(now, passed, redis.call('ZRANGE', waiting_order, -1, -1, 'WITHSCORES')[2] or 0)
while at < #ARGV do
    local id, summary, image = take(), take(), take()
    drop(id)
    added_at, held = added_at + 1, held + #id + #summary + #image
    redis.call('HSET', waiting, 's' .. id, summary, 'i' .. id, image)
    redis.call('ZADD', waiting_order, text(added_at), id)
    if is_pile then pile = pile + size_of(id) * redis.call('HSET', waiting, 'u' .. id, '') end
end
while true do
    local oldest = redis.call('ZRANGE', waiting_order, '(' .. passed, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
    local id, since = unpack(oldest)
    if id and redis.call('HEXISTS', waiting, 'u' .. id) == 1 then
        passed = since
    elseif id and not is_pile and (held - pile > max_bytes or (life_us > 0 and now - since >= life_us)) then
        redis.call('HINCRBY', tail, 'displaced', drop(id))
    else
        redis.call('HSET', waiting, 'passed', passed)
        return note_held()
    end
end
""",
)

DROP_WAITING = _script(
    _FENCE,
    _WAITING,
    """
local n_dropped = 0
while at < #ARGV do n_dropped = n_dropped + drop(take()) end
note_held()
return n_dropped
""",
)

# A stream keeps the bytes of a deleted entry, also in the server's files, for as long as it has a neighbour.
REWRITE_STREAMS = _script("""
for _, stream in ipairs({features, feed, dead}) do
    local entries = redis.call('XRANGE', stream, '-', '+')
    redis.call('DEL', stream)
    for _, entry in ipairs(entries) do redis.call('XADD', stream, entry[1], unpack(entry[2])) end
end
""")

PUT = _script(_FENCE, "redis.call('HSET', take_key(), take(), take())")

SWAP = _script(
    _FENCE,
    """
local hash, key, old, new = take_key(), take(), take_list(), take()
if redis.call('HGET', hash, key) ~= (old[1] or false) then return 0 end
redis.call('HSET', hash, key, new)
return 1
""",
)

DELETE = _script(_FENCE, "local hash = take_key()\ncall_with_all(take_list(), 'HDEL', hash)")

# The rest take one key.
ACQUIRE = """#!lua flags=allow-oom
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""

RELEASE = """#!lua flags=allow-oom
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
"""

ATTEND = """#!lua flags=allow-oom
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
for i = 2, #ARGV do redis.call('ZADD', KEYS[1], now + ARGV[1], ARGV[i]) end
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
return redis.call('ZRANGE', KEYS[1], 0, -1)
"""
