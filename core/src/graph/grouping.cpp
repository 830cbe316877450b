// Partitions a graph's nodes into groups, each of which becomes one launch.
//
// Every node starts in a group of its own, and groups merge greedily: first consumers with their
// producers, which saves memory traffic, then independent groups with the same loop shape, which
// saves launches. A merge must not create a cycle, so no path between the two groups may pass
// through a third. The groups are kept in topological order, so the search for such a path visits
// only the groups that lie between the two.
#include "graph/grouping.hpp"

#include <deque>
#include <set>

namespace oprack::core::graph {
namespace {

// Every device's pointwise engine accepts a program within these limits, at any rank.
constexpr size_t most_operands = OPRACK_MAX_OPERANDS;
constexpr int most_scalars = OPRACK_MAX_ATTRIBUTES;
constexpr size_t most_subkernels = 64;
// How many earlier groups of its loop shape a group tries to join.
constexpr size_t most_neighbours = 8;
// How many readers the search for a cycle follows, so that grouping takes linear time.
constexpr size_t most_links = 1024;

bool has(const Members& members, int node) { return std::ranges::binary_search(members, node); }

size_t find_place(const std::vector<Place>& places, const Place& wanted) {
  const auto is_wanted = [&](const Place& place) { return place.is(wanted); };
  return std::ranges::find_if(places, is_wanted) - places.begin();
}

// A group is identified by the index of one of its nodes.
class Grouper {
 public:
  explicit Grouper(Dataflow& dataflow) : dataflow_(dataflow), nodes_(dataflow.nodes) {
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      group_of_.push_back(node);
      order_.push_back(node);
      position_.push_back(node);
      members_.push_back(nodes_[node].is_idle ? Members() : Members{node});
    }
  }

  void join_feeders() {
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      for (const int feeder : fusable_feeders(node)) try_merge(group_of_[feeder], group_of_[node]);
    }
  }

  void join_neighbours() {
    std::map<std::string, std::vector<int>> by_loop;
    for (int group = 0; group < std::ssize(nodes_); ++group) {
      if (members_[group].empty() || !nodes_[group].may_fuse) continue;
      std::vector<int>& earlier = by_loop[loop_text(group)];
      const auto recent = std::span(earlier).last(std::min(earlier.size(), most_neighbours));
      if (std::ranges::none_of(recent, [&](int other) { return try_merge(other, group); })) {
        earlier.push_back(group);
      }
    }
  }

  void give_reasons() {
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      std::string& reason = nodes_[node].reason;
      for (const int feeder : fusable_feeders(node)) {
        if (group_of_[feeder] == group_of_[node] || !reason.empty()) continue;
        const std::string cause = obstacle(group_of_[feeder], group_of_[node]);
        if (cause.empty()) continue;
        reason = sdk::concat("apart from step ", nodes_[feeder].step->number, ": ", cause);
      }
      if (reason.empty() && members_[group_of_[node]].size() == 1) {
        reason = "no other elementwise step can share its loop";
      }
    }
  }

  std::vector<Members> sorted_groups() const {
    std::vector<int> unmet(nodes_.size());
    for (const Members& members : members_) {
      for (const int follower : followers(members)) ++unmet[follower];
    }
    std::set<int> ready;  // the first node of each group
    for (int group = 0; group < std::ssize(nodes_); ++group) {
      if (!members_[group].empty() && unmet[group] == 0) ready.insert(members_[group].front());
    }
    std::vector<Members> sorted;
    while (!ready.empty()) {
      sorted.push_back(members_[group_of_[ready.extract(ready.begin()).value()]]);
      for (const int follower : followers(sorted.back())) {
        if (--unmet[follower] == 0) ready.insert(members_[follower].front());
      }
    }
    return sorted;
  }

 private:
  std::string loop_text(int node) const {
    return sdk::shape_text(nodes_[node].writes.front().layout);
  }

  // The fusable producers of a node; none if the node itself may not fuse.
  std::vector<int> fusable_feeders(int node) const {
    std::vector<int> feeders;
    if (!nodes_[node].may_fuse) return feeders;
    for (const Place& read : nodes_[node].reads) {
      const int maker = dataflow_.storages[read.storage].maker;
      if (maker != none && nodes_[maker].may_fuse) feeders.push_back(maker);
    }
    return feeders;
  }

  // The other groups that read what these nodes write, with repeats.
  std::vector<int> followers(const Members& members) const {
    std::vector<int> groups;
    for (const int node : members) {
      for (const Place& write : nodes_[node].writes) {
        for (const int reader : dataflow_.storages[write.storage].readers) {
          if (!has(members, reader)) groups.push_back(group_of_[reader]);
        }
      }
    }
    return groups;
  }

  size_t reader_count(const Members& members) const {
    size_t count = 0;
    for (const int node : members) {
      for (const Place& write : nodes_[node].writes) {
        count += dataflow_.storages[write.storage].readers.size();
      }
    }
    return count;
  }

  Members merged(int a, int b) const {
    Members both(members_[a].size() + members_[b].size());
    std::ranges::merge(members_[a], members_[b], both.begin());
    return both;
  }

  // The result of searching from the earlier of two groups in `order_` towards the later one.
  struct Paths {
    std::set<int> groups;  // the earlier group, and its dependents before the later one
    const char* obstacle = "";
  };

  Paths paths_between(int a, int b) const {
    if (position_[a] > position_[b]) std::swap(a, b);
    Paths paths{{a}};
    size_t links = 0;
    for (std::deque<int> open{a}; !open.empty(); open.pop_front()) {
      const int group = open.front();
      links += reader_count(members_[group]);
      if (links > most_links) return {{}, "too many other steps depend on it"};
      for (const int follower : followers(members_[group])) {
        if (follower == b && group != a) return {{}, "another launch must come between them"};
        if (position_[follower] >= position_[b]) continue;
        if (paths.groups.insert(follower).second) open.push_back(follower);
      }
    }
    return paths;
  }

  // Updates the topological order so that two groups that can merge are adjacent.
  void bring_together(int a, int b) {
    const std::set<int> dependents = paths_between(a, b).groups;
    const auto [first, last] = std::minmax({position_[a], position_[b]});
    std::stable_partition(order_.begin() + first, order_.begin() + last + 1,
                          [&](int group) { return !dependents.contains(group); });
    for (int at = first; at <= last; ++at) position_[order_[at]] = at;
  }

  // Why two groups cannot merge; empty if they can.
  std::string obstacle(int a, int b) const {
    if (loop_text(a) != loop_text(b)) {
      return sdk::concat("the loops differ (", loop_text(a), " and ", loop_text(b), ")");
    }
    const Members both = merged(a, b);
    int scalars = 0;
    size_t subkernels = 0;
    for (const int member : both) {
      const Node& node = nodes_[member];
      scalars += node.step->schema().scalar_count;
      subkernels += node.program.value().steps.size();
      for (const Place& read : node.reads) {
        const Storage& storage = dataflow_.storages[read.storage];
        if (!has(both, storage.maker)) continue;
        const std::vector<Place>& made = nodes_[storage.maker].writes;
        if (find_place(made, read) < made.size()) continue;
        return storage.name + " is not read in the order in which it is made";
      }
    }
    const Boundary boundary = boundary_of(dataflow_, both);
    if (boundary.reads.size() + boundary.writes.size() > most_operands || scalars > most_scalars ||
        subkernels > most_subkernels) {
      return sdk::concat("one kernel holds at most ", most_operands, " tensors, ", most_scalars,
                         " scalars and ", most_subkernels, " sub-kernels");
    }
    return paths_between(a, b).obstacle;
  }

  bool try_merge(int into, int from) {
    if (into == from || !obstacle(into, from).empty()) return false;
    bring_together(into, from);
    members_[into] = merged(into, from);
    for (const int node : std::exchange(members_[from], {})) group_of_[node] = into;
    return true;
  }

  const Dataflow& dataflow_;
  std::vector<Node>& nodes_;
  std::vector<int> group_of_;     // by node
  std::vector<Members> members_;  // by group; empty once it has merged into another
  // The groups in topological order.
  std::vector<int> order_;
  std::vector<int> position_;  // by group
};

}  // namespace

std::vector<Members> group_nodes(Dataflow& dataflow) {
  Grouper grouper(dataflow);
  grouper.join_feeders();
  grouper.join_neighbours();
  grouper.give_reasons();
  return grouper.sorted_groups();
}

Boundary boundary_of(const Dataflow& dataflow, const Members& members) {
  const Node& first = dataflow.nodes[members.front()];
  if (!first.program) return {first.reads, first.writes};
  Boundary boundary;
  for (const int member : members) {
    for (const Place& read : dataflow.nodes[member].reads) {
      if (has(members, dataflow.storages[read.storage].maker)) continue;
      if (find_place(boundary.reads, read) == boundary.reads.size()) boundary.reads.push_back(read);
    }
    for (const Place& write : dataflow.nodes[member].writes) {
      const Storage& storage = dataflow.storages[write.storage];
      const bool stays_inside =
          storage.kind == Storage::Kind::intermediate && !storage.readers.empty() &&
          std::ranges::all_of(storage.readers, [&](int reader) { return has(members, reader); });
      if (!stays_inside) boundary.writes.push_back(write);
    }
  }
  return boundary;
}

sdk::Program joined_program(const Dataflow& dataflow, const Members& members,
                            const Boundary& boundary) {
  using Value = sdk::Program::Value;
  sdk::Program program;
  // The places that the program has loaded or computed so far, and their values.
  std::vector<Place> places = boundary.reads;
  std::vector<Value> values;
  values.reserve(places.size());
  for (const Place& read : boundary.reads) values.push_back(program.input(read.layout));

  int first_scalar = 0;
  for (const int member : members) {
    const Node& node = dataflow.nodes[member];
    const sdk::CheckedProgram& part = node.program.value();
    std::vector<Value> own;  // by the part's own numbers
    own.reserve(part.dtypes.size());
    for (const Place& read : node.reads) own.push_back(values[find_place(places, read)]);
    for (const sdk::CheckedStep& step : part.steps) {
      std::vector<Value> inputs;
      inputs.reserve(step.inputs.size());
      for (const int32_t input : step.inputs) inputs.push_back(own[input]);
      own.push_back(program.apply(step.subkernel, inputs, first_scalar + step.first_scalar));
    }
    for (const int32_t result : part.results) values.push_back(own[result]);
    places.insert(places.end(), node.writes.begin(), node.writes.end());
    first_scalar += node.step->schema().scalar_count;
  }
  for (const Place& write : boundary.writes) {
    program.output(write.layout, values[find_place(places, write)]);
  }
  return program;
}

}  // namespace oprack::core::graph
