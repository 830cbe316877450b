// Calls a fused function: finds the graph that Python traced for such arguments, and runs it.
#include <cmath>

#include "cache.hpp"
#include "callable.hpp"
#include "frame.hpp"
#include "shared_graph.hpp"

namespace oprack::python {
namespace {

// A graph, with what is known of one kind of call; see oprack._tracing.Program, which holds the
// objects and names that this points to.
class Program {
 public:
  explicit Program(nb::object described)
      : described_(std::move(described)),
        graph_(nb::cast<SharedGraph&>(described_.attr("graph"))),
        tensor_names_(texts_in(described_.attr("tensors"))),
        output_names_(texts_in(described_.attr("outputs"))),
        parameters_(attributes_in(described_.attr("parameters"))),
        gives_tuple_(nb::cast<bool>(described_.attr("gives_tuple"))),
        can_meet_bad_data_(nb::cast<bool>(described_.attr("can_meet_bad_data"))),
        element_count_(nb::cast<int64_t>(described_.attr("element_count"))) {
    for (const nb::handle tensor : described_.attr("captured")) captured_.push_back(tensor.ptr());
    for (const nb::handle spec : described_.attr("output_specs"))
      outputs_.push_back(layout_of(spec));
    for (const std::string_view name : graph_.input_names()) {
      sources_.push_back(std::ranges::find(tensor_names_, name) - tensor_names_.begin());
    }
  }

  // The frame holds the tensors among the arguments. False if Python must take the call over.
  bool complete(Frame& frame, PyObject* out) const {
    for (PyObject* tensor : captured_) {
      if (!frame.add_input(tensor_names_[frame.size()], tensor)) return false;
    }
    return frame.add_outputs(output_names_, out);
  }

  nb::object run(Frame& frame) {
    const Device device(frame.device());
    const auto wrap = [&](void* data, const Layout& layout) {
      return Tensor::make(oprack_tensor_wrap, device.handle(), data, layout.dtype, layout.rank,
                          +layout.shape, +layout.strides, nullptr, nullptr);
    };
    frame.find_stream();
    SharedGraph::Loan loan(graph_, device, frame.stream());
    SharedGraph::Runner& runner = loan.runner();
    for (size_t i = 0; i < sources_.size(); ++i) {
      const Operand& input = frame[sources_[i]];
      runner.inputs[i] = wrap(input.data, input.layout);
    }
    if (outputs_.empty()) learn_outputs(runner);
    if (can_meet_bad_data_) frame.check_may_wait();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Operand& output = frame[tensor_names_.size() + i];
      if (!output.given) frame.allocate(output, outputs_[i]);
      runner.outputs[i] = wrap(output.data, output.given ? output.layout : outputs_[i]);
    }

    frame.before_launch();
    {
      const bool is_on_cpu = frame.device() == cpu();
      const WithoutGil unlocked(is_long_work(element_count_) || !is_on_cpu);
      runner.compiled.run_into(runner.inputs, runner.outputs, {parameters_, frame.stream()});
      if (can_meet_bad_data_ && !is_on_cpu) {
        frame.stream() ? frame.stream()->synchronize() : device.synchronize();
      }
    }
    return frame.after_launch(gives_tuple_);
  }

 private:
  // Of a graph file, nothing is known until the core has planned it.
  void learn_outputs(const SharedGraph::Runner& runner) {
    std::vector<Layout> outputs;
    GraphReport report;
    {
      const WithoutGil unlocked;
      for (const Tensor& output : runner.compiled.prepare(runner.inputs, {parameters_})) {
        outputs.push_back(output.layout());
      }
      report = runner.compiled.explain();
    }
    if (!outputs_.empty()) return;  // another thread was quicker
    outputs_ = std::move(outputs);
    for (const oprack_step_report* step : std::span(report->steps, report->step_count)) {
      element_count_ += sdk::element_count(*step->outputs[0]);
      if (step->number == 0 || step->position == OPRACK_STEP_IDLE) continue;
      can_meet_bad_data_ |= runtime().schema(step->step->op).data_error != nullptr;
    }
  }

  const nb::object described_;
  SharedGraph& graph_;
  const std::vector<const char*> tensor_names_;  // the arguments', then the captured ones'
  const std::vector<const char*> output_names_;
  const std::vector<Attribute> parameters_;
  const bool gives_tuple_;
  bool can_meet_bad_data_;
  int64_t element_count_;
  std::vector<PyObject*> captured_;
  std::vector<Layout> outputs_;
  std::vector<size_t> sources_;  // for each of the graph's inputs, its place in the frame
};

class FusedCallee : public Callee {
 public:
  FusedCallee(std::string name, nb::tuple parameters, size_t capacity)
      : name_(std::move(name)),
        parameters_(std::move(parameters)),
        parameter_names_(texts_in(parameters_)),
        programs_(capacity) {}

  size_t cache_size() const override { return programs_.size(); }

  nb::object call(const Arguments& arguments) override {
    static PyObject* const out_keyword = interned("out");
    Frame frame(name_.c_str(), Routing::routed);
    Key key;
    PyObject* out = nullptr;
    key.add(arguments.positional_count);
    for (size_t i = 0; i < arguments.positional_count + arguments.keyword_count(); ++i) {
      const char* name = i < parameter_names_.size() ? parameter_names_[i] : "an argument";
      if (i >= arguments.positional_count) {
        PyObject* keyword = arguments.keyword(i - arguments.positional_count);
        if (is_same_name(keyword, out_keyword)) {
          out = arguments.values[i];
          continue;
        }
        key.add_text(name = nb::cast<const char*>(nb::handle(keyword)));
      }
      if (!add_argument(name, arguments.values[i], frame, key)) return arguments.pass_to("_divert");
    }
    // What the function computes from captured tensors has a gradient in one mode only.
    key.add(is_recording_gradients());

    std::shared_ptr<Program> program = programs_.find(key);
    if (!program) [[unlikely]] {
      program = std::make_shared<Program>(arguments.pass_to("_trace"));
      programs_.add(key, program);
    }
    return program->complete(frame, out) ? program->run(frame) : arguments.pass_to("_divert");
  }

 private:
  // A trace holds for tensors of one dtype and shape, and for one value of anything else.
  static bool add_argument(const char* name, PyObject* object, Frame& frame, Key& key) {
    enum Sort : uint64_t { tensor, number, other };
    if (!frame.add_if_plain(name, object)) {
      // Past 2^53, several integers may share a scalar.
      if (oprack_scalar scalar; read_scalar(object, scalar) &&
                                (!PyLong_Check(object) || std::abs(scalar.real) < 0x1p53)) {
        key.add(number);
        key.add_pointer(Py_TYPE(object));
        key.add_scalar(scalar);
        return true;
      }
      if (const nb::object text = hook("fixed_argument", nb::handle(object)); !text.is_none()) {
        key.add(other);
        key.add_text(nb::cast<const char*>(text));
        return true;
      }
      if (!frame.add_input(name, object)) return false;
    }
    const Layout& layout = frame[frame.size() - 1].layout;
    key.add(tensor);
    key.add_dtype_and_rank(layout);
    for (const int64_t extent : sdk::shape_of(layout)) key.add(extent);
    return true;
  }

  const std::string name_;
  const nb::tuple parameters_;
  const std::vector<const char*> parameter_names_;
  Cache<Program> programs_;
};

}  // namespace

void define_fusion(nb::module_& module) {
  module.def("attach_fused", [](nb::handle callable, const char* name, const nb::tuple& parameters,
                                size_t capacity) {
    attach(callable, std::make_shared<FusedCallee>(name, parameters, capacity));
  });
}

}  // namespace oprack::python
