// Go and C hold each other's memory, and call each other. It also builds as a library for host.c.
package main

/*
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct hidden;
extern void calledBack(void);
__attribute__((weak)) void *kept_by_c;

static void *filled(size_t size) { return memset(malloc(size), 1, size); }
static struct hidden *open_hidden(size_t size) { return filled(size); }
static void lose(size_t size) { void *volatile block = filled(size); block = 0; }
static void keep(size_t size) { kept_by_c = filled(size); }
__attribute__((noinline, weak)) void wait_in_c(void) { for (;;) pause(); }
__attribute__((noinline, weak)) int call_back(void) { calledBack(); return getpid(); }
*/
import "C"

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/cgo"
	"runtime/debug"
	"sync"
	"unsafe"
)

type Image struct {
	name   string
	pixels unsafe.Pointer
}

// The collector takes both of these fields for numbers.
type Statement struct{ handle *C.struct_hidden }
type Device struct{ address uintptr }

type Callback struct{ state [1 << 14]int }

var (
	images     []*Image
	statements []*Statement
	devices    []Device
	arrived    sync.WaitGroup
)

//export calledBack
func calledBack() {
	waitInC()
}

func waitInC() {
	arrived.Done()
	C.wait_in_c()
}

//export prepare
func prepare() {
	const size = 100000
	debug.SetGCPercent(-1)
	for i := 0; i < 100; i++ {
		images = append(images, &Image{"image", C.filled(4 * size)})
		statements = append(statements, &Statement{C.open_hidden(size)})
		devices = append(devices, Device{uintptr(C.filled(size))})
		runtime.SetFinalizer(&Image{"dropped", C.filled(size)}, func(image *Image) { C.free(image.pixels) })
		callback := &Callback{}
		for j := range callback.state {
			callback.state[j] = j
		}
		cgo.NewHandle(callback)
		if os.Getenv("LOSE") != "" {
			C.lose(size / 2)
		}
	}
	C.keep(5 << 20)
	arrived.Add(2)
	go waitInC()
	go func() { C.call_back() }()
	arrived.Wait()
	fmt.Println("ready")
}

func main() {
	prepare()
	io.Copy(io.Discard, os.Stdin)
}
