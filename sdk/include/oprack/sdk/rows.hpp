// The loop of a CPU kernel that treats each row on its own. It shares the rows among threads, and
// gives each thread scratch memory in the workspace.
#pragma once

#include "oprack/sdk/operands.hpp"
#include "oprack/sdk/team.hpp"
#include "oprack/sdk/workspace.hpp"

namespace oprack::sdk {

template <class Scratch = char>
class RowLoop {
 public:
  // Loops over the rows of `rows`, which lie along its last axis. Each row may use `scratch_count`
  // elements of scratch memory, and takes about as long as `passes` copies of it would.
  RowLoop(const Request& request, const Layout& rows, int64_t scratch_count = 0, int64_t passes = 1)
      : count_(element_count(rows, 1)),
        loop_rank_(rows.rank - 1),
        team_(request.host(), std::min(std::max<int64_t>(count_, 1),
                                       request.host().task_count(element_count(rows) * passes,
                                                                 Team::least_task_work))),
        scratch_bytes_(
            round_up(scratch_count * static_cast<int64_t>(sizeof(Scratch)), workspace_alignment)) {}

  // The kernel returns this as its own `workspace_bytes`.
  uint64_t workspace_bytes() const { return team_.size() * scratch_bytes_; }

  // Calls `body(row, scratch)` with the RowIndex of each row.
  template <class Body>
  void for_each(const Launch& launch, Body body) const {
    team_.share(count_, [&](int64_t begin, int64_t end, int slot) {
      auto* const scratch = array_at<Scratch>(launch.workspace(), slot * scratch_bytes_);
      for (int64_t row = begin; row < end; ++row) body(RowIndex{row, loop_rank_}, scratch);
    });
  }

 private:
  int64_t count_;
  int loop_rank_;
  Team team_;
  int64_t scratch_bytes_;
};

}  // namespace oprack::sdk
