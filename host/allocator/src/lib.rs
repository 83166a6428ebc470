//! The memory allocator. It has a crate of its own because `make build` does not optimise `cli`.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
