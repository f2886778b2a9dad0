// Speak leaklab's line protocol, with the counters that only this process can read.
package main

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

// The compiler's glibc is older than mallinfo2, so it is looked up in the one that runs.
typedef struct {
	size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
} account;

static int read_malloc(account *into) {
	static account (*ask)(void);
	if (!ask) ask = dlsym(RTLD_DEFAULT, "mallinfo2");
	if (ask) *into = ask();
	return ask != NULL;
}
*/
import "C"

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
)

type supervisor struct {
	channel *os.File
	answers *bufio.Scanner
}

func connect() supervisor {
	channel := os.NewFile(uintptr(setting("LEAKLAB_FD")), "leaklab")
	return supervisor{channel, bufio.NewScanner(channel)}
}

// say writes one line, and tells whether to go on.
func (s supervisor) say(line string) bool {
	fmt.Fprintln(s.channel, line)
	return s.answers.Scan() && s.answers.Text() == "go"
}

func (s supervisor) output(numbers []float32) {
	s.say("output " + strings.Trim(fmt.Sprintf("%e", numbers), "[]"))
}

func (s supervisor) report(event string, doubleFrees int64) bool {
	collect()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	line := fmt.Sprintf("%s double_frees=%d go_heap_bytes=%d", event, doubleFrees, stats.HeapAlloc)
	var heap C.account
	if C.read_malloc(&heap) != 0 {
		// Go's heap counts too. Left out, it would be judged by its mappings, which jump by 4 MiB.
		live := uint64(heap.uordblks+heap.hblkhd) + stats.HeapAlloc
		free := uint64(heap.fordblks) + stats.Sys - stats.HeapAlloc
		line += fmt.Sprintf(" heap_bytes=%d free_heap_bytes=%d", live, free)
	}
	return s.say(line)
}

// warmThreads makes Go start threads now, and runs `work` on one after the other. Go keeps each
// thread for good and libtorch keeps state for it, so one that starts late would look like growth.
func warmThreads(count int, work func()) {
	var waiting sync.WaitGroup
	var turn sync.Mutex
	waiting.Add(count)
	for i := 0; i < count; i++ {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			turn.Lock()
			work()
			turn.Unlock()
			waiting.Done()
			waiting.Wait()
		}()
	}
	waiting.Wait()
}

// collect returns once the finalizers of all garbage have run, since gotch frees tensors in them.
// One goroutine runs them, batch after batch, so the second round ends after all of the first.
// The third frees the Go objects that they ran on.
func collect() {
	for round := 0; round < 3; round++ {
		finalized := make(chan struct{})
		runtime.SetFinalizer(new([64]byte), func(*[64]byte) { close(finalized) })
		runtime.GC()
		<-finalized
	}
}
