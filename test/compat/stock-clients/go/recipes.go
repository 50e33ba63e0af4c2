// Keeps go-zookeeper's lock, multi and watches busy. "advance" waits until each has moved on; "finish" prints what
// happened, as JSON.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

var (
	open                                   = zk.WorldACL(zk.PermAll)
	locks, transfers, dataSeen, listsSeen  atomic.Int64
	holders, watchedCount, watchedChildren atomic.Int64
	stopping                               atomic.Bool
	workers                                sync.WaitGroup
	faults                                 = []string{}
	faultsLock                             sync.Mutex
)

func main() {
	writer, watcher := connect(), connect()
	for _, path := range []string{"/go", "/go/lock", "/go/count", "/go/ledger"} {
		must(writer.Create(path, []byte("0"), 0, open))
	}
	must(watcher.Create("/go/watcher", nil, zk.FlagEphemeral, open))
	for i := 0; i < 3; i++ {
		conn := connect()
		repeat(func() error { return countUnderLock(conn) })
	}
	repeat(func() error { return transfer(writer) })
	go follow(&dataSeen, func() (<-chan zk.Event, error) {
		data, _, events, err := watcher.GetW("/go/count")
		watchedCount.Store(number(data))
		return events, err
	})
	go follow(&listsSeen, func() (<-chan zk.Event, error) {
		names, _, events, err := watcher.ChildrenW("/go/ledger")
		watchedChildren.Store(int64(len(names)))
		return events, err
	})

	for input := bufio.NewScanner(os.Stdin); input.Scan() && input.Text() == "advance"; {
		for _, steps := range []*atomic.Int64{&locks, &transfers, &dataSeen, &listsSeen} {
			goal := steps.Load() + 10
			waitUntil(func() bool { return steps.Load() >= goal })
		}
		fmt.Println("advanced")
	}

	stopping.Store(true)
	workers.Wait()
	must(writer.Sync("/go"))
	_, ledger, err := writer.Get("/go/ledger")
	must(nil, err)
	waitUntil(func() bool { return watchedCount.Load() == locks.Load() })
	waitUntil(func() bool { return watchedChildren.Load() == int64(ledger.NumChildren) })
	if _, stat, err := writer.Get("/go/watcher"); err != nil || stat.EphemeralOwner != watcher.SessionID() {
		fault("the watcher has lost its ephemeral")
	}
	faultsLock.Lock()
	must(nil, json.NewEncoder(os.Stdout).Encode(map[string][]string{"faults": faults}))
}

func connect() *zk.Conn {
	onEvent := zk.WithEventCallback(func(event zk.Event) {
		if event.State == zk.StateExpired {
			fault("lost a session")
		}
	})
	quiet := zk.WithLogger(log.New(io.Discard, "", 0))
	conn, _, err := zk.Connect(strings.Split(os.Args[1], ","), 30*time.Second, onEvent, quiet)
	must(nil, err)
	return conn
}

// The holder must be the only one, and see its predecessor's write.
func countUnderLock(conn *zk.Conn) error {
	if err := zk.NewLock(conn, "/go/lock", open).Lock(); err == nil {
		if holders.Add(1) != 1 {
			fault("two holders of the lock")
		}
		var data []byte
		persist(func() (err error) { data, _, err = conn.Get("/go/count"); return })
		if number(data) != locks.Load() {
			fault(fmt.Sprintf("the count is %s, not %d", data, locks.Load()))
		}
		next := []byte(fmt.Sprint(number(data) + 1))
		persist(func() (err error) { _, err = conn.Set("/go/count", next, -1); return })
		locks.Add(1)
		holders.Add(-1)
	} else if !isLostConnection(err) {
		return err
	}
	persist(func() error { return leaveLine(conn) })
	return nil
}

// A Lock that fails leaves its node in the line and forgets the name, so this goes by the owner.
func leaveLine(conn *zk.Conn) error {
	if _, err := conn.Sync("/go/lock"); err != nil {
		return err
	}
	names, _, err := conn.Children("/go/lock")
	for _, name := range names {
		exists, stat, err := conn.Exists("/go/lock/" + name)
		if exists && err == nil && stat.EphemeralOwner == conn.SessionID() {
			err = conn.Delete("/go/lock/"+name, -1)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// Each multi adds a child and raises the version, so the two agree, and cover every multi that was acknowledged.
func transfer(conn *zk.Conn) error {
	_, stat, err := conn.Get("/go/ledger")
	if err != nil {
		return err
	}
	if stat.Version != stat.NumChildren || int64(stat.Version) < transfers.Load() {
		return fmt.Errorf("version %d, %d children, %d acknowledged", stat.Version, stat.NumChildren, transfers.Load())
	}
	_, err = conn.Multi(
		&zk.CreateRequest{Path: "/go/ledger/entry-", Acl: open, Flags: zk.FlagSequence},
		&zk.SetDataRequest{Path: "/go/ledger", Version: -1},
	)
	if err == nil {
		transfers.Add(1)
	}
	return err
}

// It reads again only at an event, so a watch that is lost with its connection stops it.
func follow(steps *atomic.Int64, read func() (<-chan zk.Event, error)) {
	for {
		var events <-chan zk.Event
		persist(func() (err error) { events, err = read(); return })
		<-events
		steps.Add(1)
	}
}

func repeat(step func() error) {
	workers.Add(1)
	go func() {
		defer workers.Done()
		for ; !stopping.Load(); time.Sleep(5 * time.Millisecond) {
			persist(step)
		}
	}()
}

func persist(call func() error) {
	err := call()
	for ; isLostConnection(err); err = call() {
		time.Sleep(20 * time.Millisecond)
	}
	if err != nil {
		fault(err.Error())
	}
}

func isLostConnection(err error) bool {
	var broken net.Error
	return errors.Is(err, zk.ErrConnectionClosed) || errors.Is(err, zk.ErrNoServer) || errors.As(err, &broken)
}

func waitUntil(condition func() bool) {
	for deadline := time.Now().Add(45 * time.Second); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			log.Fatalln("stuck at", locks.Load(), transfers.Load(), dataSeen.Load(), listsSeen.Load(), "with", faults)
		}
	}
}

func fault(text string) {
	faultsLock.Lock()
	defer faultsLock.Unlock()
	faults = append(faults, text)
}

func number(data []byte) int64 {
	value, _ := strconv.ParseInt(string(data), 10, 64)
	return value
}

func must(_ any, err error) {
	if err != nil {
		log.Fatal(err)
	}
}
