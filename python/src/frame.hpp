// The tensors of one call: its inputs, then its outputs, on one device and one stream.
#pragma once

#include "operand.hpp"

namespace oprack::python {

// Whether a call that needs gradients, or is being traced, is handed to Python.
enum class Routing { routed, direct };

class Frame {
 public:
  // `title` begins each message.
  Frame(const char* title, Routing routing) : title_(title), routing_(routing) {}

  size_t size() const { return size_; }
  Operand& operator[](size_t index) {
    return index < std::size(few_) ? few_[index] : *more_[index - std::size(few_)];
  }

  // These give false if Python must take the call over. Null and None leave an operand absent.
  bool add_input(const char* name, PyObject* object);
  // `out` is null, None, a tensor, or a tuple with an entry for each name.
  bool add_outputs(std::span<const char* const> names, PyObject* out);
  // Adds the object only if it is an array or tensor that needs no help from Python.
  bool add_if_plain(const char* name, PyObject* object);
  Operand& add(const char* name);

  // The rest are for when every tensor has been added.
  oprack_device* device() const { return first_ ? first_->device : cpu(); }
  void find_stream();
  // Null for the device's default stream.
  const Stream* stream() const { return stream_; }
  oprack_stream* stream_handle() const { return stream_ ? stream_->handle() : nullptr; }
  // Refuses a call that would wait, on a stream that is recording a graph.
  void check_may_wait() const;
  void place_number(Operand& number);
  void allocate(Operand& output, const Layout& layout);
  // Null leaves it to the core.
  void* workspace(uint64_t bytes);

  void before_launch() const;
  // Gives the outputs, as a tuple or as the only one.
  nb::object after_launch(bool as_tuple);

 private:
  bool read(Operand& operand, PyObject* object, bool is_written);
  bool read_plain(Operand& operand, PyObject* object);
  bool read_with_help(Operand& operand, bool is_written);
  void note(const Operand& operand);
  bool spans_streams() const { return stream_ && has_tensor_; }

  const char* title_;
  Routing routing_;
  size_t size_ = 0;
  size_t first_output_ = 0;
  size_t output_count_ = 0;
  Kind kind_ = Kind::numpy;
  bool has_tensor_ = false;
  std::optional<bool> is_pytorch_watching_;
  const Operand* first_ = nullptr;
  const Operand* pytorch_ = nullptr;
  const Stream* stream_ = nullptr;
  Stream passing_stream_;
  Operand few_[6];
  std::vector<std::unique_ptr<Operand>> more_;
};

}  // namespace oprack::python
