// Command watchkeys serves filtered watches of services and endpoints from an in-memory store.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

const usage = `Usage: watchkeys [-port N]

Serves services and endpoints from memory, on loopback and without authentication.
It starts empty. Watch it, then PUT or DELETE an object:

  curl -N 'http://127.0.0.1:8080/api/v1/services?watch=true&labelSelector=app=web'
  curl -X PUT http://127.0.0.1:8080/api/v1/namespaces/shop/services/web -d '{"metadata":{"labels":{"app":"web"}}}'

`

func main() {
	log.SetFlags(0)
	port := flag.Uint("port", 8080, "the port on 127.0.0.1; 0 picks a free one")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q; see -help", flag.Arg(0))
	}

	mux := http.NewServeMux()
	serve(mux, "services", "Service")
	serve(mux, "endpoints", "Endpoints")

	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("serving on http://%s\n", listener.Addr())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}
