// Plans and launches pointwise programs on the CPU.
#include "device/cpu/pointwise.hpp"

#include <cstring>
#include <optional>
#include <utility>

#include "device/cpu/pointwise_copy.hpp"
#include "device/cpu/pointwise_routine.hpp"
#include "device/cpu/pointwise_tiling.hpp"
#include "oprack/sdk/host.hpp"

namespace oprack::core {
namespace {

// Operands and temporaries together. It bounds the stack that a launch takes.
constexpr int64_t max_slots = 128;
// Elements times steps. Less than this is done before another thread could wake.
constexpr int64_t least_task_work = 1 << 16;
constexpr int64_t tasks_per_thread = 4;
// How many runs ahead the operands of a block with several runs are fetched.
constexpr int64_t runs_ahead = 2;

class Plan {
 public:
  Plan(const oprack_host& host, const sdk::CheckedProgram& program);
  void launch(const oprack_launch& launch) const;

 private:
  class Worker;

  // An operand's places in a worker's arena.
  struct Buffers {
    int64_t tail = 0;
    int64_t block = 0;
    std::optional<BoxCopy> copy;  // if it is staged
  };

  void lay_out_arena();
  void run_blocks(const oprack_launch& launch, int64_t first, int64_t count) const;

  sdk::Host host_;
  Routine routine_;
  Tiling tiling_;
  int input_count_;
  int operand_count_;
  std::vector<Buffers> buffers_;
  std::vector<int64_t> temporaries_;
  int64_t input_tail_bytes_ = 0;
  int64_t arena_bytes_ = 0;
  int64_t block_count_;
  int64_t task_count_;
  bool is_one_run_;
};

// One task's walk over its blocks.
class Plan::Worker {
 public:
  Worker(const Plan& plan, const oprack_launch& launch, char* arena)
      : plan_(plan), tiling_(plan.tiling_), launch_(launch), arena_(arena) {
    char** slot = slots_ + plan.operand_count_;
    for (const int64_t offset : plan.temporaries_) *slot++ = arena + offset;
  }

  void run_whole() {
    for (int i = 0; i < plan_.operand_count_; ++i) slots_[i] = origin(i);
    run(tiling_.block_length());
  }

  void run_blocks(int64_t first, int64_t count) {
    std::fill_n(gathered_, plan_.input_count_, nullptr);
    int64_t corner[OPRACK_MAX_RANK];
    for (int axis = tiling_.rank - 1; axis >= 0; --axis) {
      const int64_t blocks = sdk::ceil_div(tiling_.shape[axis], tiling_.block[axis]);
      corner[axis] = first % blocks * tiling_.block[axis];
      first /= blocks;
    }
    for (; count > 0; --count) {
      run_block(corner);
      for (int axis = tiling_.rank - 1; axis >= 0; --axis) {
        corner[axis] += tiling_.block[axis];
        if (corner[axis] < tiling_.shape[axis]) break;
        corner[axis] = 0;
      }
    }
  }

 private:
  char* origin(int operand) const {
    const int output = operand - plan_.input_count_;
    const void* pointer = output < 0 ? launch_.inputs[operand] : launch_.outputs[output];
    return static_cast<char*>(const_cast<void*>(pointer)) + tiling_.operands[operand].start;
  }

  void run_block(const int64_t* corner) {
    for (int axis = 0; axis < tiling_.rank; ++axis) {
      const int64_t side = std::min(tiling_.block[axis], tiling_.shape[axis] - corner[axis]);
      if (side != shape_[axis]) std::fill_n(gathered_, plan_.input_count_, nullptr);
      shape_[axis] = side;
    }
    for (int i = 0; i < plan_.operand_count_; ++i) {
      corners_[i] = origin(i);
      for (int axis = 0; axis < tiling_.rank; ++axis) {
        corners_[i] += corner[axis] * tiling_.operands[i].steps[axis];
      }
    }
    for (int i = 0; i < plan_.input_count_; ++i) {
      // A broadcast operand's buffer often still holds what this block needs.
      if (std::exchange(gathered_[i], corners_[i]) != corners_[i]) move_if_staged(i);
    }
    run_runs();
    for (int i = plan_.input_count_; i < plan_.operand_count_; ++i) move_if_staged(i);
  }

  void move_if_staged(int operand) {
    const Buffers& buffers = plan_.buffers_[operand];
    if (buffers.copy) (*buffers.copy)(arena_ + buffers.block, corners_[operand], shape_);
  }

  void run_runs() {
    int64_t runs = 1;
    int64_t length = 1;
    for (int axis = 0; axis < tiling_.rank; ++axis) {
      (axis < tiling_.first_run_axis ? runs : length) *= shape_[axis];
    }
    int64_t position[OPRACK_MAX_RANK] = {};
    int64_t ahead[OPRACK_MAX_RANK] = {};
    for (int64_t index = runs > 1 ? -runs_ahead : 0; index < runs; ++index) {
      if (runs > 1 && index + runs_ahead < runs) {
        prefetch_run(ahead, length);
        advance(ahead);
      }
      if (index < 0) continue;
      for (int i = 0; i < plan_.operand_count_; ++i) {
        const Tiling::Operand& operand = tiling_.operands[i];
        slots_[i] = operand.is_staged
                        ? arena_ + plan_.buffers_[i].block + index * length * operand.size
                        : run_start(i, position);
      }
      run(length);
      advance(position);
    }
  }

  char* run_start(int operand, const int64_t* position) const {
    char* start = corners_[operand];
    for (int axis = 0; axis < tiling_.first_run_axis; ++axis) {
      start += position[axis] * tiling_.operands[operand].steps[axis];
    }
    return start;
  }

  void advance(int64_t* position) const {
    for (int axis = tiling_.first_run_axis - 1; axis >= 0; --axis) {
      if (++position[axis] < shape_[axis]) return;
      position[axis] = 0;
    }
  }

  // The processor does not foresee the jump from one run to the next.
  void prefetch_run(const int64_t* position, int64_t length) const {
    for (int i = 0; i < plan_.operand_count_; ++i) {
      if (tiling_.operands[i].is_staged) continue;
      const char* start = run_start(i, position);
      const int64_t bytes = length * tiling_.operands[i].size;
      for (int64_t at = 0; at < bytes; at += cache_line) __builtin_prefetch(start + at, 0, 2);
    }
  }

  void run(int64_t length) {
    const int64_t tail = length % OPRACK_TILE_MULTIPLE;
    if (length > tail) plan_.routine_.run(slots_, launch_.scalars, length - tail);
    if (tail > 0) run_tail(length - tail, tail);
  }

  void run_tail(int64_t first, int64_t count) {
    // Whatever the stack held might send a formula down its slowest path.
    if (!std::exchange(has_clean_tails_, true)) std::memset(arena_, 0, plan_.input_tail_bytes_);
    char* targets[max_slots];
    for (int i = 0; i < plan_.operand_count_; ++i) {
      const int64_t size = tiling_.operands[i].size;
      targets[i] = std::exchange(slots_[i], arena_ + plan_.buffers_[i].tail) + first * size;
      if (i < plan_.input_count_) std::memcpy(slots_[i], targets[i], count * size);
    }
    plan_.routine_.run(slots_, launch_.scalars, OPRACK_TILE_MULTIPLE);
    for (int i = plan_.input_count_; i < plan_.operand_count_; ++i) {
      std::memcpy(targets[i], slots_[i], count * tiling_.operands[i].size);
    }
  }

  const Plan& plan_;
  const Tiling& tiling_;
  const oprack_launch& launch_;
  char* arena_;
  bool has_clean_tails_ = false;
  int64_t shape_[OPRACK_MAX_RANK] = {};  // of the current block
  char* slots_[max_slots];
  char* corners_[max_slots];   // where the current block begins in each operand
  char* gathered_[max_slots];  // where the block in each input's buffer came from
};

Plan::Plan(const oprack_host& host, const sdk::CheckedProgram& program)
    : host_(host),
      routine_(program),
      input_count_(static_cast<int>(program.inputs.size())),
      operand_count_(input_count_ + static_cast<int>(program.outputs.size())) {
  const int64_t slot_count = operand_count_ + std::ssize(routine_.temporary_sizes());
  if (slot_count > max_slots) {
    sdk::unsupported("the program holds ", slot_count, " values at once, and the CPU's limit is ",
                     max_slots);
  }
  for (const oprack_dtype dtype : program.dtypes) {
    with_element_size(sdk::size_of(dtype), [](auto /*size*/) {});
  }
  std::vector<sdk::Layout> operands = program.inputs;
  operands.insert(operands.end(), program.outputs.begin(), program.outputs.end());
  int64_t temporary_bytes = 0;
  for (const int64_t size : routine_.temporary_sizes()) temporary_bytes += size;
  tiling_ = make_tiling(std::move(operands), input_count_, temporary_bytes);
  lay_out_arena();

  block_count_ = tiling_.block_count();
  const int64_t least_elements = sdk::ceil_div(least_task_work, routine_.call_count());
  const int64_t worthwhile = sdk::element_count(program.outputs.front()) / least_elements;
  const int64_t threads = host_.thread_count();
  task_count_ = std::min({worthwhile, block_count_, threads > 1 ? threads * tasks_per_thread : 1});
  if (task_count_ > threads) task_count_ -= task_count_ % threads;
  is_one_run_ = block_count_ == 1 && tiling_.first_run_axis == 0 &&
                std::ranges::none_of(tiling_.operands, &Tiling::Operand::is_staged);
}

void Plan::lay_out_arena() {
  const auto reserve = [this](int64_t length, int64_t size) {
    const int64_t bytes = sdk::round_up(length, OPRACK_TILE_MULTIPLE) * size;
    return std::exchange(arena_bytes_, arena_bytes_ + bytes);
  };
  buffers_.resize(operand_count_);
  for (int i = 0; i < operand_count_; ++i) {
    buffers_[i].tail = reserve(OPRACK_TILE_MULTIPLE, tiling_.operands[i].size);
    if (i < input_count_) input_tail_bytes_ = arena_bytes_;
  }
  for (const int64_t size : routine_.temporary_sizes()) {
    temporaries_.push_back(reserve(tiling_.run_length(), size));
  }
  for (int i = 0; i < operand_count_; ++i) {
    const Tiling::Operand& operand = tiling_.operands[i];
    if (!operand.is_staged) continue;
    buffers_[i].block = reserve(tiling_.block_length(), operand.size);
    buffers_[i].copy.emplace(
        i < input_count_ ? BoxCopy::Direction::gather : BoxCopy::Direction::scatter, operand.size,
        tiling_.rank, tiling_.block, operand.steps);
  }
}

void Plan::run_blocks(const oprack_launch& launch, int64_t first, int64_t count) const {
  constexpr size_t alignment_in_bits = cache_line * 8;
  auto* arena = static_cast<char*>(__builtin_alloca_with_align(arena_bytes_, alignment_in_bits));
  Worker worker(*this, launch, arena);
  is_one_run_ ? worker.run_whole() : worker.run_blocks(first, count);
}

void Plan::launch(const oprack_launch& launch) const {
  if (task_count_ <= 1) return run_blocks(launch, 0, block_count_);
  const int64_t share = block_count_ / task_count_;
  const int64_t spare = block_count_ % task_count_;
  host_.parallel_for(task_count_, [&](int64_t task, int /*worker*/) {
    run_blocks(launch, task * share + std::min(task, spare), share + (task < spare));
  });
}

}  // namespace

oprack_pointwise cpu_pointwise(const oprack_host& host) {
  oprack_pointwise table{};
  table.struct_size = sizeof table;
  table.device = const_cast<oprack_host*>(&host);
  table.plan = [](const oprack_pointwise* self, const oprack_program* program, void** plan,
                  oprack_error* error) {
    return sdk::guard(error, [&] {
      *plan = new Plan(*static_cast<const oprack_host*>(self->device), sdk::read_program(program));
    });
  };
  table.launch = [](const void* plan, const oprack_launch* launch, oprack_error* error) {
    return sdk::guard(error, [&] { static_cast<const Plan*>(plan)->launch(*launch); });
  };
  table.destroy = [](void* plan) { delete static_cast<Plan*>(plan); };
  return table;
}

}  // namespace oprack::core
