// main.kept holds 32 MiB in the Go heap. cgo makes glibc the provider of malloc.
package main

// #include <unistd.h>
import "C"
import (
	"bytes"
	"fmt"
)

var kept [][]byte

func main() {
	for i := 0; i < 512; i++ {
		kept = append(kept, bytes.Repeat([]byte{1}, 65536))
	}
	fmt.Println("ready")
	for {
		C.pause()
	}
}
