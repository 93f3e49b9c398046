// An HTTP service on loopback. /healthy keeps nothing, and each other path has a planted leak. For
// each line "PATH COUNT" that it reads, it requests that path so many times.
package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
)

type Visit struct {
	path string
	body []byte
}

type Service struct {
	lock   sync.Mutex
	visits map[int]*Visit
	events chan string
	url    string
}

func (service *Service) healthy(response http.ResponseWriter, request *http.Request) {
	io.Copy(response, request.Body)
}

func (service *Service) remember(response http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	service.lock.Lock()
	defer service.lock.Unlock()
	service.visits[len(service.visits)] = &Visit{request.URL.Path, body}
}

func (service *Service) subscribe(response http.ResponseWriter, request *http.Request) {
	response.(http.Flusher).Flush()
	fmt.Fprint(response, <-service.events) // blocks
}

func (service *Service) request(path string) {
	response, err := http.Post(service.url+path, "text/plain", bytes.NewReader(make([]byte, 30000)))
	if err != nil {
		panic(err)
	}
	if path != "/subscribe" {
		io.Copy(io.Discard, response.Body)
	}
	response.Body.Close()
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	service := &Service{visits: map[int]*Visit{}, events: make(chan string)}
	service.url = "http://" + listener.Addr().String()
	routes := http.NewServeMux()
	routes.HandleFunc("/healthy", service.healthy)
	routes.HandleFunc("/remember", service.remember)
	routes.HandleFunc("/subscribe", service.subscribe)
	go func() {
		fmt.Println("ready")
		for input := bufio.NewScanner(os.Stdin); input.Scan(); fmt.Println("done") {
			var path string
			var count int
			for fmt.Sscan(input.Text(), &path, &count); count > 0; count-- {
				service.request(path)
			}
		}
		os.Exit(0)
	}()
	http.Serve(listener, routes)
}
