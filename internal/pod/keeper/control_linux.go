package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"sallyport/internal/pod"
	"sallyport/internal/sidecar"
	"sallyport/internal/wait"
)

const (
	// keeperTimeout is how long a keeper may take to make the wall, on a node that starts many at once.
	keeperTimeout = 2 * time.Minute
	retryDelay    = 10 * time.Millisecond
)

// Control gives one order to the keeper in this container. The cluster starts it as it did
// the keeper, so it has the same privileges to give up.
func Control(ctx context.Context, words []string) error {
	if len(words) == 0 {
		return errors.New("this command is meant to be run by the launcher")
	}
	if err := dropPrivileges(); err != nil {
		return err
	}
	if err := ask(ctx, words); err != nil || words[0] != pod.Bridge {
		return err
	}
	return sidecar.BridgeTo(bridgeSocket)
}

// ask sends words as a JSON list. The answer is a string, which is empty unless it is an error.
func ask(ctx context.Context, words []string) error {
	ctx, cancel := context.WithTimeout(ctx, keeperTimeout)
	defer cancel()
	conn, err := net.Dial("unix", ordersSocket)
	for ; err != nil; conn, err = net.Dial("unix", ordersSocket) {
		if !wait.Sleep(ctx, retryDelay) {
			return fmt.Errorf("the keeper is not listening: %w", err)
		}
	}
	defer conn.Close()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var answer string
	if err = json.NewEncoder(conn).Encode(words); err == nil {
		err = json.NewDecoder(conn).Decode(&answer)
	}
	if err != nil {
		return fmt.Errorf("the keeper did not answer: %w", err)
	} else if answer != "" {
		return errors.New(answer)
	}
	return nil
}

// order is what ask has sent. It has at least one word, and must be answered.
type order struct {
	words []string
	conn  net.Conn
}

func (o order) answer(err error) {
	var text string
	if err != nil {
		text = err.Error()
	}
	_, _ = json.NewEncoder(o.conn).Encode(text), o.conn.Close() // whoever asked may have gone
}

func listenForOrders() (<-chan order, error) {
	l, err := net.Listen("unix", ordersSocket)
	if err != nil {
		return nil, err
	}
	orders := make(chan order)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil { // out of descriptors
				time.Sleep(retryDelay)
				continue
			}
			go func() {
				o := order{conn: conn}
				if err := json.NewDecoder(conn).Decode(&o.words); err != nil || len(o.words) == 0 {
					o.answer(errors.New("that is no order"))
					return
				}
				orders <- o
			}()
		}
	}()
	return orders, nil
}
