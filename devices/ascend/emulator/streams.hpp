// Contexts, and streams whose work waits until something synchronises with it.
#pragma once

#include <functional>

#include "entry.hpp"

namespace emulator {

using Task = std::function<void()>;

// The calling thread's context; fails if it has none.
Handle current_context();

// A null stream is the context's default one. Both fail on a stream of another context.
void enqueue(Handle stream, const char* name, Task task);
void synchronise(Handle stream);

}  // namespace emulator
