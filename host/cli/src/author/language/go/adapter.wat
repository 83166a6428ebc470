;; WASI 0.1 as Go's runtime uses it, on WASI 0.2. The usual adapter will not do: it keeps handles, which a snapshot would
;; outlive, and it allocates through Go at moments when Go cannot.
;;
;; Results that the host writes go to address 1024. Go leaves its first 4 KiB unused.
(module
  (import "env" "memory" (memory 0))
  (import "wasi:cli/exit@0.2.0" "exit" (func $exit (param i32)))
  (import "wasi:cli/stdout@0.2.0" "get-stdout" (func $stdout (result i32)))
  (import "wasi:cli/stderr@0.2.0" "get-stderr" (func $stderr (result i32)))
  (import "wasi:clocks/monotonic-clock@0.2.0" "now" (func $monotonic (result i64)))
  (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $timer (param i64) (result i32)))
  (import "wasi:clocks/wall-clock@0.2.0" "now" (func $date (param i32)))
  (import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $wait (param i32)))
  (import "wasi:io/poll@0.2.0" "[resource-drop]pollable" (func $drop_timer (param i32)))
  (import "wasi:io/streams@0.2.0" "[method]output-stream.blocking-write-and-flush" (func $write (param i32 i32 i32 i32)))
  (import "wasi:io/streams@0.2.0" "[resource-drop]output-stream" (func $drop_stream (param i32)))
  (import "wasi:random/random@0.2.0" "get-random-u64" (func $random (result i64)))

  ;; The host's monotonic clock starts again in each instance. This one goes on from where the snapshot left it.
  (global $latest (mut i64) (i64.const 1_000_000_000))
  (global $offset (mut i64) (i64.const 0))

  (func (export "clock_time_get") (param $is_monotonic i32) (param i64) (param $result i32) (result i32)
    (local $now i64)
    (if (local.get $is_monotonic)
      (then
        (local.set $now (call $monotonic))
        (if (i64.lt_s (i64.add (local.get $now) (global.get $offset)) (global.get $latest))
          (then (global.set $offset (i64.sub (global.get $latest) (local.get $now)))))
        (global.set $latest (i64.add (local.get $now) (global.get $offset)))
        (i64.store (local.get $result) (global.get $latest)))
      (else
        (call $date (i32.const 1024))
        (i64.store (local.get $result)
          (i64.add (i64.mul (i64.load (i32.const 1024)) (i64.const 1_000_000_000)) (i64.load32_u (i32.const 1032))))))
    (i32.const 0))

  ;; With no files to wait for, Go subscribes to just one thing: a time from now.
  (func (export "poll_oneoff") (param $subscription i32) (param $event i32) (param i32) (param $events i32) (result i32)
    (local $timer i32)
    (call $wait (local.tee $timer (call $timer (i64.load offset=24 (local.get $subscription)))))
    (call $drop_timer (local.get $timer))
    (memory.fill (local.get $event) (i32.const 0) (i32.const 32))
    (i32.store (local.get $events) (i32.const 1))
    (i32.const 0))

  (func (export "random_get") (param $buffer i32) (param $left i32) (result i32)
    (local $step i32)
    (loop $more
      (local.set $step (select (i32.const 8) (local.get $left) (i32.gt_u (local.get $left) (i32.const 8))))
      (i64.store (i32.const 1024) (call $random))
      (memory.copy (local.get $buffer) (i32.const 1024) (local.get $step))
      (local.set $buffer (i32.add (local.get $buffer) (local.get $step)))
      (br_if $more (local.tee $left (i32.sub (local.get $left) (local.get $step)))))
    (i32.const 0))

  ;; Go passes one buffer, and the host takes at most 4 KiB at a time.
  (func (export "fd_write") (param $fd i32) (param $buffers i32) (param i32) (param $written i32) (result i32)
    (local $stream i32) (local $at i32) (local $left i32) (local $step i32)
    (local.set $stream (if (result i32) (i32.eq (local.get $fd) (i32.const 1)) (then (call $stdout)) (else (call $stderr))))
    (local.set $at (i32.load (local.get $buffers)))
    (i32.store (local.get $written) (local.tee $left (i32.load offset=4 (local.get $buffers))))
    (loop $more
      (local.set $step (select (i32.const 4096) (local.get $left) (i32.gt_u (local.get $left) (i32.const 4096))))
      (call $write (local.get $stream) (local.get $at) (local.get $step) (i32.const 1024))
      (local.set $at (i32.add (local.get $at) (local.get $step)))
      (br_if $more (local.tee $left (i32.sub (local.get $left) (local.get $step)))))
    (call $drop_stream (local.get $stream))
    (i32.const 0))

  (func (export "proc_exit") (param $code i32)
    (call $exit (i32.ne (local.get $code) (i32.const 0)))
    (unreachable))

  (func (export "sched_yield") (result i32) (i32.const 0))

  ;; One argument, "plugin", and no environment.
  (func (export "args_sizes_get") (param $count i32) (param $size i32) (result i32)
    (i32.store (local.get $count) (i32.const 1))
    (i32.store (local.get $size) (i32.const 8))
    (i32.const 0))
  (func (export "args_get") (param $pointers i32) (param $buffer i32) (result i32)
    (i32.store (local.get $pointers) (local.get $buffer))
    (i64.store (local.get $buffer) (i64.const 0x6e_69_67_75_6c_70))
    (i32.const 0))
  (func (export "environ_sizes_get") (param $count i32) (param $size i32) (result i32)
    (i32.store (local.get $count) (i32.const 0))
    (i32.store (local.get $size) (i32.const 0))
    (i32.const 0))
  (func (export "environ_get") (param i32 i32) (result i32) (i32.const 0))

  ;; EBADF: nothing is open.
  (func (export "fd_close") (param i32) (result i32) (i32.const 8))
  (func (export "fd_fdstat_get") (param i32 i32) (result i32) (i32.const 8))
  (func (export "fd_fdstat_set_flags") (param i32 i32) (result i32) (i32.const 8))
  (func (export "fd_fdstat_set_rights") (param i32 i64 i64) (result i32) (i32.const 8))
  (func (export "fd_filestat_get") (param i32 i32) (result i32) (i32.const 8))
  (func (export "fd_filestat_set_size") (param i32 i64) (result i32) (i32.const 8))
  (func (export "fd_pread") (param i32 i32 i32 i64 i32) (result i32) (i32.const 8))
  (func (export "fd_prestat_dir_name") (param i32 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_prestat_get") (param i32 i32) (result i32) (i32.const 8))
  (func (export "fd_pwrite") (param i32 i32 i32 i64 i32) (result i32) (i32.const 8))
  (func (export "fd_read") (param i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_readdir") (param i32 i32 i32 i64 i32) (result i32) (i32.const 8))
  (func (export "fd_seek") (param i32 i64 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_sync") (param i32) (result i32) (i32.const 8))
  (func (export "sock_accept") (param i32 i32 i32) (result i32) (i32.const 8))
  (func (export "sock_shutdown") (param i32 i32) (result i32) (i32.const 8))

  ;; ENOENT: there are no files.
  (func (export "path_create_directory") (param i32 i32 i32) (result i32) (i32.const 44))
  (func (export "path_filestat_get") (param i32 i32 i32 i32 i32) (result i32) (i32.const 44))
  (func (export "path_filestat_set_times") (param i32 i32 i32 i32 i64 i64 i32) (result i32) (i32.const 44))
  (func (export "path_link") (param i32 i32 i32 i32 i32 i32 i32) (result i32) (i32.const 44))
  (func (export "path_open") (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32) (i32.const 44))
  (func (export "path_readlink") (param i32 i32 i32 i32 i32 i32) (result i32) (i32.const 44))
  (func (export "path_remove_directory") (param i32 i32 i32) (result i32) (i32.const 44))
  (func (export "path_rename") (param i32 i32 i32 i32 i32 i32) (result i32) (i32.const 44))
  (func (export "path_symlink") (param i32 i32 i32 i32 i32) (result i32) (i32.const 44))
  (func (export "path_unlink_file") (param i32 i32 i32) (result i32) (i32.const 44))
)
