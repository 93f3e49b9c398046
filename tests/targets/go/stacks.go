// A recursion that never returns, and a peak of goroutines that is over.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync"
)

//go:noinline
func descend(depth int, arrived chan bool) int {
	var words [100]int
	if depth == 0 {
		arrived <- true
		select {}
	}
	words[depth%len(words)] = depth
	return descend(depth-1, arrived) + words[3]
}

func main() {
	arrived, leave := make(chan bool), make(chan bool)
	go descend(15000, arrived)
	<-arrived
	var left sync.WaitGroup
	for i := 0; i < 20000; i++ {
		left.Add(1)
		go func() {
			<-leave
			left.Done()
		}()
	}
	close(leave)
	left.Wait()
	debug.FreeOSMemory()
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
}
