// Contexts and streams. Queued work runs only when something waits for it.
#pragma once

#include <functional>

#include "entry.hpp"

namespace emulator {

using Task = std::function<void()>;

// Returns the calling thread's context, and fails if the thread has none.
Handle current_context();

// A null stream is the context's default one. Both fail on a stream of another context.
void enqueue(Handle stream, const char* name, Task task);
void synchronise(Handle stream);

// Fails, and invalidates the capture, if a capture's mode forbids this thread a blocking copy.
void check_capture_allows_blocking_copy();

}  // namespace emulator
