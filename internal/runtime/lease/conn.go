package lease

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

var errClosed = errors.New("the connection to Redis is closed")

// discardLogger silences go-redis, whose failures the holder reports itself.
type discardLogger struct{}

func (discardLogger) Printf(context.Context, string, ...any) {}

var silenceRedis = sync.OnceFunc(func() { redis.SetLogger(discardLogger{}) })

// conn is a single connection to Redis, made on demand and used in turns.
type conn struct {
	options redis.Options
	timeout time.Duration // of one call, the wait for its turn included
	breaks  atomic.Uint64 // counts failures and new connections

	turn   chan struct{} // guards the fields below
	client *redis.Client
	closed bool
}

func newConn(options redis.Options, timeout time.Duration) *conn {
	silenceRedis()
	c := &conn{timeout: timeout, turn: make(chan struct{}, 1)}
	options.OnConnect = func(context.Context, *redis.Conn) error {
		c.breaks.Add(1)
		return nil
	}
	options.PoolSize, options.MinIdleConns = 1, 0
	options.ConnMaxIdleTime, options.ConnMaxLifetime = -1, 0
	options.MaxRetries, options.DialerRetries = -1, 1
	options.DialTimeout, options.ReadTimeout, options.WriteTimeout = timeout, timeout, timeout
	options.ContextTimeoutEnabled = true
	options.Protocol = 2
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	c.options = options
	return c
}

// do gives call the connection to itself.
func (c *conn) do(ctx context.Context, call func(context.Context, *redis.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return c.explain(ctx.Err())
	}
	if c.closed {
		return errClosed
	}
	if c.client == nil {
		options := c.options
		c.client = redis.NewClient(&options)
	}
	if err := call(ctx, c.client); err != nil {
		// A go-redis pool that failed to dial backs off. An owner must be back
		// as soon as its peers are, so the next call starts afresh.
		c.drop()
		return c.explain(err)
	}
	return nil
}

func (c *conn) drop() {
	c.breaks.Add(1)
	if c.client != nil {
		_ = c.client.Close()
		c.client = nil
	}
}

// explain hides the password, which a server may echo in its error.
func (c *conn) explain(err error) error {
	if password := c.options.Password; password != "" && strings.Contains(err.Error(), password) {
		err = errors.New(strings.ReplaceAll(err.Error(), password, "***"))
	}
	return fmt.Errorf("redis at %s: %w", c.options.Addr, err)
}

func (c *conn) close() {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	c.closed = true
	c.drop()
}
