// One classic leak, chosen by the first argument. Each holds about 24 MiB. The program prints the
// runtime's own counts when it is ready, and again for each line that it reads.
package main

import (
	"bufio"
	"container/list"
	"context"
	"encoding/json"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"time"
)

var count = 3000

type Session struct {
	id     int
	user   string
	buffer []byte
	peer   *Session
}

type Store struct {
	sync.Mutex
	name  string
	items map[string]*Session
}

type Sink interface{ Add(*Session) }

type Journal struct{ entries []Session }

func (journal *Journal) Add(session *Session) { journal.entries = append(journal.entries, *session) }

var sessions = map[string]*Session{}

var (
	store     = &Store{items: map[string]*Session{}}
	history   []*Session
	shared    sync.Map
	recent    = list.New()
	backlog   chan *Session
	listeners []func() int
	prefixes  []string
	sink      Sink
	parent    context.Context
	stop      context.CancelFunc
	serial    int
)

//go:noinline
func newSession() *Session {
	serial++
	buffer := make([]byte, 8192) // allocates
	for i := range buffer {
		buffer[i] = 'x'
	}
	return &Session{id: serial, user: "secret-" + strconv.Itoa(serial), buffer: buffer}
}

//go:noinline
func remember(session *Session) { sessions[session.user] = session }

//go:noinline
func reply(results chan<- int, session *Session) {
	results <- session.id // blocks
	runtime.KeepAlive(session)
}

//go:noinline
func ask(session *Session) {
	go reply(make(chan int), session) // starts
}

//go:noinline
func listen(session *Session) {
	listeners = append(listeners, func() int { return len(session.buffer) })
}

//go:noinline
func expire(session *Session) {
	time.AfterFunc(time.Hour, func() { session.id = 0 })
}

type key struct{}

//go:noinline
func derive(session *Session) {
	_, cancel := context.WithCancel(context.WithValue(parent, key{}, session))
	runtime.KeepAlive(cancel)
}

type Handle struct{ session *Session }

//go:noinline
func finalize(session *Session) {
	runtime.SetFinalizer(&Handle{session}, func(*Handle) { select {} })
}

var leaks = map[string]func(*Session){
	"map":       remember,
	"field":     func(session *Session) { store.items[session.user] = session },
	"slice":     func(session *Session) { history = append(history, session) },
	"syncmap":   func(session *Session) { shared.Store(session.user, session) },
	"list":      func(session *Session) { recent.PushBack(session) },
	"channel":   func(session *Session) { backlog <- session },
	"interface": func(session *Session) { sink.Add(session) },
	"substring": func(session *Session) { prefixes = append(prefixes, strings.Repeat("y", 8192)[:8]) },
	"closure":   listen,
	"goroutine": ask,
	"timer":     expire,
	"context":   derive,
	"finalizer": finalize,
	"garbage":   func(session *Session) { history = append(history, session) },
	"idle":      func(session *Session) { history = append(history, session) },
	"local":     nil,
	"none":      func(*Session) {},
}

func report() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	records := make([]runtime.MemProfileRecord, 1000)
	used, _ := runtime.MemProfile(records, false)
	var sampled int64
	for _, record := range records[:used] {
		sampled += record.InUseBytes()
	}
	json.NewEncoder(os.Stdout).Encode(map[string]any{
		"objects": stats.HeapObjects, "bytes": stats.HeapAlloc, "sampled_bytes": sampled,
		"idle_bytes": stats.HeapIdle - stats.HeapReleased, "goroutines": runtime.NumGoroutine(),
	})
}

//go:noinline
func grow(kind string, cache map[int]*Session) {
	for i := 0; i < count; i++ {
		if session := newSession(); kind == "local" {
			cache[session.id] = session
		} else {
			leaks[kind](session)
		}
	}
	if kind == "idle" {
		history = nil
	}
	runtime.GC()
	runtime.GC()
	if kind == "garbage" {
		history = nil
	}
}

func main() {
	if rate, err := strconv.Atoi(os.Getenv("SAMPLE_BYTES")); err == nil {
		runtime.MemProfileRate = rate
	}
	if fewer, err := strconv.Atoi(os.Getenv("SESSIONS")); err == nil {
		count = fewer
	}
	// This also keeps idle pages from being given back while a test looks at them.
	debug.SetGCPercent(-1)
	backlog = make(chan *Session, 4*count)
	sink = &Journal{}
	parent, stop = context.WithCancel(context.Background())
	cache := map[int]*Session{}
	input := bufio.NewScanner(os.Stdin)
	for line := "grow"; ; line = input.Text() {
		if line == "grow" {
			for _, kind := range os.Args[1:] {
				grow(kind, cache)
			}
		} else {
			runtime.GC()
		}
		report()
		if !input.Scan() {
			break
		}
	}
	stop()
	println(len(cache))
}
