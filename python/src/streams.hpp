// Orders work on an oprack.Tensor with the streams of other libraries.
//
// A Tensor belongs to its device's default stream, but its memory may be shared with PyTorch or
// CuPy in either direction, and those libraries queue work on their own current streams. So a call
// with a Tensor operand waits for those streams, and they then wait for the call. Events do this
// without blocking the host. To each library the call then looks like one of its own kernels.
#pragma once

#include "support.hpp"

namespace oprack::python {

// The streams, apart from a call's own, that may use the memory of a Tensor.
class OtherStreams {
 public:
  // `own` is null for the default stream. Throws if any of the streams is being captured: a graph
  // can neither wait for work outside itself nor keep a Tensor's memory alive.
  void find(oprack_device* device, const Stream* own, const char* title);
  // Adds a stream by its native handle, and throws as `find` does.
  void add(oprack_device* device, uintptr_t native, const char* title);

  // Makes later work on `own` wait for the work that is queued on these streams.
  void precede(oprack_stream* own) const {
    for (const Stream& other : streams_) order(own, other.handle());
  }
  // Makes later work on these streams wait for the work that is queued on `own`.
  void follow(oprack_stream* own) const {
    for (const Stream& other : streams_) order(other.handle(), own);
  }

 private:
  void order(oprack_stream* waiter, oprack_stream* awaited) const;

  oprack_device* device_ = nullptr;
  std::vector<Stream> streams_;  // an empty Stream is the default stream
};

// Calls Lender.prepare. Returns true if the host must wait for the work that uses the memory.
bool prepare_lender(nb::handle lender);

// Blocks until the stream's queued work ends, leaving any data error for its owner to report.
void wait_for_stream(oprack_device* device, oprack_stream* stream);

}  // namespace oprack::python
