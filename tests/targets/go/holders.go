// The standard library keeps lists of its own, which lead to the program's data but do not own it.
package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
)

const size = 1 << 20

// sync.allPools points into this.
type Engine struct {
	pool  sync.Pool
	pages [][]byte
}

type Shop struct{ orders [][]byte }

// syscall.mapper has these too.
type Index struct{ parts [][]byte }

var index *Index

func (shop *Shop) order(http.ResponseWriter, *http.Request) { shop.orders = nil }

//go:noinline
func filled(count int) (parts [][]byte) {
	for ; count > 0; count-- {
		parts = append(parts, bytes.Repeat([]byte{1}, size))
	}
	return parts
}

//go:noinline
func mapped() []byte {
	part, _ := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_ANON|syscall.MAP_PRIVATE)
	for i := range part {
		part[i] = 1
	}
	return part
}

//go:noinline
func run(engine *Engine, started chan<- bool) {
	engine.pool.Put(engine)
	started <- true
	started <- true
	engine.pages = nil
}

// The finalizer refers to its own object, so it never runs.
//
//go:noinline
func open() {
	shop := &Shop{filled(4)}
	runtime.SetFinalizer(shop, func(*Shop) { shop.orders = nil })
}

func main() {
	debug.SetGCPercent(-1)
	started := make(chan bool)
	go run(&Engine{pages: filled(20)}, started)
	<-started
	http.HandleFunc("/order", (&Shop{filled(15)}).order)
	index = &Index{}
	for i := 0; i < 10; i++ {
		index.parts = append(index.parts, mapped())
	}
	for i := 0; i < 5; i++ {
		mapped()
	}
	open()
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
	http.DefaultServeMux.ServeHTTP(nil, nil)
}
