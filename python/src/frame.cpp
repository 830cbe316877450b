// Reads a call's tensors, makes its results, and keeps the frameworks' streams in order.
#include "frame.hpp"

#include "cache.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::python {
namespace {

constexpr size_t most_uploaded_numbers = 256;

struct UploadedNumber {
  nb::object tensor;
  void* data;
};

bool is_left_out(const PyObject* object) { return !object || object == Py_None; }

}  // namespace

Operand& Frame::add(const char* name) {
  if (size_ >= std::size(few_)) more_.push_back(std::make_unique<Operand>());
  Operand& operand = (*this)[size_++];
  operand.name = name;
  return operand;
}

bool Frame::add_input(const char* name, PyObject* object) {
  Operand& operand = add(name);
  return is_left_out(object) || read(operand, object, false);
}

bool Frame::add_if_plain(const char* name, PyObject* object) {
  Operand& operand = add(name);
  if (read_plain(operand, object)) {
    operand.given = object;
    note(operand);
    return true;
  }
  if (--size_ >= std::size(few_)) more_.pop_back();
  return false;
}

bool Frame::add_outputs(std::span<const char* const> names, PyObject* out) {
  first_output_ = size_;
  output_count_ = names.size();
  const bool is_listed = !is_left_out(out) && PyTuple_Check(out);
  if (!is_left_out(out) && (is_listed ? PyTuple_GET_SIZE(out) : 1) != std::ssize(names)) {
    type_error(title_, ": out must be a tuple with a tensor or None for each output (",
               sdk::join(names), ")");
  }
  for (size_t i = 0; i < names.size(); ++i) {
    Operand& output = add(names[i]);
    PyObject* object = is_listed ? PyTuple_GET_ITEM(out, i) : out;
    if (is_left_out(object)) continue;
    if (!read(output, object, true)) return false;
    if (output.kind == Kind::number) {
      type_error(title_, ": ", output.name, " must be an array or a tensor, not a number");
    }
    if (output.is_read_only) sdk::invalid_argument(title_, ": ", output.name, " is read-only");
  }
  return true;
}

bool Frame::read(Operand& operand, PyObject* object, bool is_written) {
  operand.given = object;
  if (!read_plain(operand, object) && !read_number(object, operand) &&
      !read_with_help(operand, is_written)) {
    return false;
  }
  if (operand.kind != Kind::number) note(operand);
  return true;
}

bool Frame::read_plain(Operand& operand, PyObject* object) {
  if (read_array(object, operand)) return true;
  if (!is_pytorch_type(object)) return read_tensor(object, operand);
  if (routing_ == Routing::direct) return read_pytorch(object, operand, true);
  if (!is_pytorch_watching_) is_pytorch_watching_ = is_pytorch_watching();
  return !*is_pytorch_watching_ && read_pytorch(object, operand, false);
}

bool Frame::read_with_help(Operand& operand, bool is_written) {
  const std::string label = sdk::concat(title_, ": ", operand.name);
  const nb::object answer = hook("substitute", nb::handle(operand.given), label.c_str(), is_written,
                                 routing_ == Routing::direct);
  if (answer.is_none()) return false;
  operand.substitute = answer.attr("value");
  operand.is_copy = nb::cast<bool>(answer.attr("is_copy"));
  operand.is_foreign = nb::cast<bool>(answer.attr("is_foreign"));
  PyObject* value = operand.substitute.ptr();
  if (const nb::object capsule = answer.attr("capsule"); !capsule.is_none()) {
    read_capsule(capsule, operand);
    operand.kind = Kind::torch;
  } else if (read_number(value, operand)) {
    const nb::object dtype = answer.attr("dtype");
    operand.has_own_dtype = !dtype.is_none();
    if (operand.has_own_dtype) operand.layout.dtype = parse_dtype(nb::str(dtype).c_str());
  } else if (!read_array(value, operand) && !read_tensor(value, operand)) {
    type_error(label, " has a dtype that oprack cannot read");
  }
  return true;
}

void Frame::note(const Operand& operand) {
  if (!first_) first_ = &operand;
  if (operand.device != first_->device) {
    sdk::invalid_argument(title_, ": ", first_->name, " is on ", oprack_device_name(first_->device),
                          " and ", operand.name, " is on ", oprack_device_name(operand.device),
                          ", but they must be on one device; copy one of them first");
  }
  kind_ = std::max(kind_, operand.kind);
  has_tensor_ |= operand.kind == Kind::tensor;
  if (operand.kind == Kind::torch && !pytorch_) pytorch_ = &operand;
}

void Frame::find_stream() {
  if (pytorch_ && device() != cpu()) stream_ = &pytorch_stream(*pytorch_, passing_stream_);
}

void Frame::check_may_wait() const {
  if (!oprack_stream_is_capturing(stream_handle())) return;
  sdk::invalid_argument(title_, ": it waits to report bad data, so a graph cannot capture it; ",
                        "use a form that gives a status instead, such as one ending in _ex");
}

void Frame::place_number(Operand& number) {
  if (device() == cpu()) return;
  if (!pytorch_) return upload_to_tensor(device(), number);
  // A number is kept for later calls on its stream, unless a graph may come to own its memory.
  if (routing_ == Routing::direct || stream_ == &passing_stream_ ||
      oprack_stream_is_capturing(stream_handle())) {
    return upload_to_pytorch(*pytorch_, number);
  }
  static auto& kept = *new Cache<UploadedNumber>(most_uploaded_numbers);
  Key key;
  key.add_pointer(stream_);
  key.add_layout(number);
  key.add_scalar(number.number);
  if (const auto found = kept.find(key)) {
    number.substitute = found->tensor;
    number.data = found->data;
    return;
  }
  upload_to_pytorch(*pytorch_, number);
  kept.add(key, std::make_shared<UploadedNumber>(UploadedNumber{number.substitute, number.data}));
}

void Frame::allocate(Operand& output, const Layout& layout) {
  if (kind_ == Kind::numpy) return make_array(layout, output, title_);
  pytorch_ ? make_pytorch(*pytorch_, layout, output) : make_tensor(device(), layout, output);
}

// PyTorch's allocator knows of its streams and graphs, and two caches would starve each other.
void* Frame::workspace(uint64_t bytes) {
  if (bytes == 0 || !stream_) return nullptr;
  constexpr int64_t alignment = 256;
  const int64_t extent = static_cast<int64_t>(bytes) + alignment;
  Operand& block = add("the workspace");
  make_pytorch(*pytorch_, sdk::packed_layout(OPRACK_U8, {&extent, 1}), block);
  return reinterpret_cast<void*>(sdk::round_up(reinterpret_cast<intptr_t>(block.data), alignment));
}

// An oprack.Tensor belongs to the device's default stream.
void Frame::before_launch() const {
  if (spans_streams()) order_streams(device(), stream_handle(), nullptr);
}

nb::object Frame::after_launch(bool as_tuple) {
  if (spans_streams()) order_streams(device(), nullptr, stream_handle());
  const auto finish = [&](Operand& output) {
    if (!output.given) return std::move(output.substitute);
    if (output.is_copy) {
      if (into_python(PyObject_SetItem, output.given, Py_Ellipsis, output.object()) != 0) {
        throw nb::python_error();
      }
    } else if (output.kind == Kind::torch) {
      note_pytorch_write(output.given);
    } else if (output.is_foreign && output.device != cpu()) {
      const WithoutGil unlocked;
      Device(output.device).synchronize();
    }
    return nb::borrow(output.given);
  };
  if (!as_tuple) return finish((*this)[first_output_]);
  nb::object results = owned(PyTuple_New(static_cast<Py_ssize_t>(output_count_)));
  for (size_t i = 0; i < output_count_; ++i) {
    PyTuple_SET_ITEM(results.ptr(), i, finish((*this)[first_output_ + i]).release().ptr());
  }
  return results;
}

}  // namespace oprack::python
