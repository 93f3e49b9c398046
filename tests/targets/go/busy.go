// main.kept always has the same number of nodes, while goroutines replace them, grow their stacks
// and keep the collector running. Other nodes are only ever on the stack of a running goroutine.
package main

import (
	"fmt"
	"io"
	"math/rand"
	"os"
	"runtime"
	"strconv"
)

type Node struct {
	payload [100]int
	name    *string
}

type Scratch struct {
	next  *Scratch
	words [50]int
}

type Worked struct {
	payload [1 << 17]int
	name    *string
}

var (
	kept [20000]*Node
	sink any
)

//go:noinline
func descend(depth int) int {
	var scratch *Scratch
	for i := 0; i < 10; i++ {
		scratch = &Scratch{next: scratch}
	}
	if depth > 0 {
		scratch.words[0] = descend(depth - 1)
	}
	return scratch.words[0] + 1
}

func replace() {
	for {
		table := map[string]*Node{}
		for i := 0; i < 100; i++ {
			name := strconv.Itoa(i)
			table[name] = &Node{name: &name}
			kept[rand.Intn(len(kept))] = table[name]
		}
		done := make(chan int)
		go func() { done <- descend(rand.Intn(300)) }()
		sink = <-done
	}
}

//go:noinline
func mix(number int) int { return number*31 + 7 }

func spin(worked *Worked) {
	for i := 0; ; i++ {
		worked.payload[i%len(worked.payload)] = mix(i)
	}
}

func main() {
	for i := range kept {
		kept[i] = &Node{name: new(string)}
	}
	go replace()
	go spin(&Worked{})
	go func() {
		for {
			runtime.GC()
		}
	}()
	fmt.Printf("{\"nodes\": %d}\n", len(kept))
	io.Copy(io.Discard, os.Stdin)
}
