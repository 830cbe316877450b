// A graph on one device, with a player for each of the layouts that it has met lately.
#pragma once

#include <list>
#include <mutex>

#include "graph/player.hpp"

namespace oprack::core::graph {

class CompiledGraph {
 public:
  struct Request {
    std::span<const oprack_tensor* const> inputs;
    std::span<oprack_tensor*> outputs;  // null entries are filled in on success
    std::span<const oprack_named_value> parameters;
    Stream& stream;
  };
  enum class Action { prepare, run };

  CompiledGraph(const Graph& graph, Device& device);

  Device& device() const { return flow_->device; }
  const oprack_graph_names& names() const { return names_; }
  void allow_replanning(bool allowed) { may_replan_ = allowed; }
  void serve(const Request& request, Action action);
  const oprack_graph_report* explain();

 private:
  void check_tensors(const Request& request) const;
  void take_parameters(std::span<const oprack_named_value> given);
  void select_player(const Signature& signature, Action action);
  void play(Stream& stream);

  const std::shared_ptr<const Flow> flow_;
  std::vector<const char*> name_texts_;
  oprack_graph_names names_{};
  std::atomic<bool> may_replan_ = true;

  std::mutex mutex_;
  std::list<std::shared_ptr<Player>> players_;  // the latest first
  std::shared_ptr<ScopedBlock> workspace_;      // large enough for each of them
  uint64_t workspace_bytes_ = 0;
  const Stream* workspace_user_ = nullptr;  // only compared, since it may be gone
  // Of the call that is being served:
  std::vector<const oprack_value*> parameters_;
  std::vector<oprack_tensor*> outputs_;
};

}  // namespace oprack::core::graph
