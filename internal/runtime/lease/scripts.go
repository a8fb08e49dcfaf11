package lease

import "github.com/redis/go-redis/v9"

// A lease's value is "own:OWNER", or "del:OWNER:RANDOM" during a removal and
// for a lease time after it. The epoch key holds a random string that changes
// only when Redis loses its data.
var (
	// KEYS: leases. ARGV: value, milliseconds. Returns those being removed.
	takeScript = redis.NewScript(`
		local lost = {}
		for _, key in ipairs(KEYS) do
			if string.sub(redis.call('GET', key) or '', 1, 4) == 'del:' then
				table.insert(lost, key)
			else
				redis.call('SET', key, ARGV[1], 'PX', ARGV[2])
			end
		end
		return lost`)

	// KEYS: lease. ARGV: value.
	releaseScript = redis.NewScript(`
		if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
		return redis.call('DEL', KEYS[1])`)

	// KEYS: epoch, leases. ARGV: a fresh epoch, milliseconds. Returns the epoch
	// and the unowned leases. It always writes, so it fails on a Redis that is
	// full or read-only, where owners cannot renew.
	surveyScript = redis.NewScript(`
		local found = {redis.call('GET', KEYS[1]) or ARGV[1]}
		redis.call('SET', KEYS[1], found[1], 'PX', ARGV[2])
		for i = 2, #KEYS do
			if redis.call('EXISTS', KEYS[i]) == 0 then table.insert(found, KEYS[i]) end
		end
		return found`)

	// KEYS: epoch, lease. ARGV: epoch, value, milliseconds.
	claimScript = redis.NewScript(`
		if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
		return redis.call('SET', KEYS[2], ARGV[2], 'NX', 'PX', ARGV[3]) and 1 or 0`)

	// KEYS: lease. ARGV: value, milliseconds.
	extendScript = redis.NewScript(`
		if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
		return redis.call('PEXPIRE', KEYS[1], ARGV[2])`)
)
