// As many small objects as the argument says, in maps, slices and a chain.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
)

type Item struct {
	name  string
	tags  []int
	other *Item
}

var items = map[int]*Item{}

func main() {
	objects, _ := strconv.Atoi(os.Args[1])
	for i := 0; i < objects/4; i++ {
		items[i] = &Item{fmt.Sprintf("item number %8d", i), []int{i, i, i}, &Item{}}
	}
	runtime.GC()
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
}
