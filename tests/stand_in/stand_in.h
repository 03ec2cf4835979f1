// What the stand-in's parts share. build.py gives every function that they leave out an empty body.
#pragma once
#include <cstddef>
#include <cstdint>

#define CANN extern "C" __attribute__((visibility("default")))

// Appends a line to this process's trace.
extern "C" void trace(const char *format, ...);

// The card's memory is the host's, and is touched only where it holds real values: those that came from
// the host, from a collective or from one of the few kernels that compute.
bool is_real(const void *start, size_t bytes);
void set_real(const void *start, size_t bytes, bool real);

// A kernel has read this batch, so the embeddings that are invented next follow its images.
void note_images(const char *start, size_t count, size_t bytes_each);
