// Builds a snapshot of a graph, which owns or keeps alive everything that it points to.
#include "graph/contents.hpp"

#include <list>

#include "device/context.hpp"
#include "graph/sorted_graph.hpp"
#include "graph/view_steps.hpp"

namespace oprack::core::graph {
namespace {

class Contents : public oprack_graph_contents {
 public:
  explicit Contents(const Graph& graph)
      : oprack_graph_contents{},
        context_(graph.context.shared_from_this()),
        graph_(graph),
        names_(texts_of(graph_.names)),
        parameter_names_(texts_of(graph_.parameters)) {
    for (const int value : graph_.inputs) input_names_.push_back(names_[value]);
    for (const int value : graph_.outputs) output_names_.push_back(names_[value]);
    for (const Constant& constant : graph_.constants) {
      owners_.emplace_back(nullptr, oprack_tensor_release).reset(make_handle(constant.tensor));
      tensors_.push_back(owners_.back().get());
    }
    for (const SortedStep& step : graph_.steps) {
      if (&step.schema() != &copy_schema()) step_pointers_.push_back(&views_.emplace_back(step));
    }
    static_cast<oprack_graph_contents&>(*this) = {sizeof(oprack_graph_contents),
                                                  count_of(input_names_),
                                                  count_of(output_names_),
                                                  count_of(parameter_names_),
                                                  count_of(tensors_),
                                                  count_of(step_pointers_),
                                                  input_names_.data(),
                                                  output_names_.data(),
                                                  parameter_names_.data(),
                                                  names_.data(),
                                                  tensors_.data(),
                                                  step_pointers_.data()};
  }

 private:
  std::shared_ptr<Context> context_;  // first, so that it is released last
  SortedGraph graph_;
  std::vector<const char*> names_;
  std::vector<const char*> parameter_names_;
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
  std::vector<std::unique_ptr<oprack_tensor, void (*)(oprack_tensor*)>> owners_;
  std::vector<const oprack_tensor*> tensors_;
  std::list<StepView> views_;
  std::vector<const oprack_graph_step*> step_pointers_;
};

}  // namespace

std::vector<const char*> texts_of(const std::vector<std::string>& strings) {
  std::vector<const char*> texts;
  texts.reserve(strings.size());
  for (const std::string& each : strings) texts.push_back(each.c_str());
  return texts;
}

StepView::StepView(const Step& step)
    : oprack_graph_step{},
      input_names_(texts_of(step.inputs)),
      output_names_(texts_of(step.outputs)) {
  for (const auto& [name, value] : step.attributes) {
    attributes_.push_back({name.c_str(), value.view()});
  }
  static_cast<oprack_graph_step&>(*this) = {
      sizeof(oprack_graph_step), count_of(input_names_),     count_of(output_names_),
      count_of(attributes_),     step.schema().name.c_str(), input_names_.data(),
      output_names_.data(),      attributes_.data(),         step.options_text.c_str()};
}

const oprack_graph_contents* read_contents(const Graph& graph) { return new Contents(graph); }

void release_contents(const oprack_graph_contents* contents) {
  delete static_cast<const Contents*>(contents);
}

}  // namespace oprack::core::graph
