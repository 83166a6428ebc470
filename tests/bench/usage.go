package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

const mib = 1 << 20

// cpuMicroseconds reads each process's CPU clock, which counts threads that have ended too.
func (s *server) cpuMicroseconds() (total float64) {
	for _, process := range s.processes {
		var spent syscall.Timespec
		clock := ^process.Process.Pid<<3 | 2
		if _, _, failure := syscall.Syscall(syscall.SYS_CLOCK_GETTIME, uintptr(clock), uintptr(unsafe.Pointer(&spent)), 0); failure != 0 {
			panic(failure)
		}
		total += float64(spent.Nano()) / 1e3
	}
	return total
}

// cpuFor returns the microseconds for each of the calls that `work` makes.
func (s *server) cpuFor(work func() []time.Duration) float64 {
	before := s.cpuMicroseconds()
	calls := len(work())
	return (s.cpuMicroseconds() - before) / float64(calls)
}

// memoryMiB adds up one line of the processes' status: VmRSS, or its peak, VmHWM.
func (s *server) memoryMiB(line string) (total float64) {
	for _, process := range s.processes {
		_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Process.Pid)))), line+":")
		total += must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
	}
	return total
}

func (s *server) residentMiB() float64 { return s.memoryMiB("VmRSS") }

func (s *server) forgetPeak() {
	must(0, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", s.processes[0].Process.Pid), []byte("5"), 0))
}

func (s *server) descriptors() float64 {
	return float64(len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.processes[0].Process.Pid)))))
}

func (s *server) diskMiB() (total float64) {
	must(0, filepath.Walk(s.dir+"/data", func(_ string, file fs.FileInfo, err error) error {
		if err == nil {
			total += float64(file.Size()) / mib
		}
		return nil
	}))
	return total
}
